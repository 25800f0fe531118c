module diffplugin

go 1.24

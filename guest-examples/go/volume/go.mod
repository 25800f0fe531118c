module volume

go 1.24

module semver

go 1.24

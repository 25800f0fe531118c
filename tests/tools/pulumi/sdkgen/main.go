// Generates SDKs from a schema on stdin, with the code that `pulumi package add` calls.
package main

import (
	"encoding/json"
	"log"
	"os"
	"path/filepath"

	gogen "github.com/pulumi/pulumi/pkg/v3/codegen/go"
	"github.com/pulumi/pulumi/pkg/v3/codegen/nodejs"
	"github.com/pulumi/pulumi/pkg/v3/codegen/python"
	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func write(folder string, files map[string][]byte) {
	for name, content := range files {
		path := filepath.Join(folder, name)
		must(0, os.MkdirAll(filepath.Dir(path), 0o755))
		must(0, os.WriteFile(path, content, 0o644))
	}
}

func main() {
	var spec schema.PackageSpec
	must(0, json.NewDecoder(os.Stdin).Decode(&spec))
	pkg := must(schema.ImportSpec(spec, nil, schema.NewNullLoader(), schema.ValidationOptions{}))
	write(filepath.Join(os.Args[1], "nodejs"), must(nodejs.GeneratePackage("sdkgen", pkg, nil, nil, false, nil)))
	write(filepath.Join(os.Args[1], "python"), must(python.GeneratePackage("sdkgen", pkg, nil, nil)))
	write(filepath.Join(os.Args[1], "go"), must(gogen.GeneratePackage("sdkgen", pkg, nil)))
}

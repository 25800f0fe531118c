// Prints the page at the URL that it is given. Built without cgo, it uses Go's own resolver.
package main

import (
	"io"
	"log"
	"net/http"
	"os"
)

func main() {
	// A transport of its own ignores the proxy variables.
	answer, err := (&http.Client{Transport: &http.Transport{}}).Get(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	if _, err := io.Copy(os.Stdout, answer.Body); err != nil {
		log.Fatal(err)
	}
}

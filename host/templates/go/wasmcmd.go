// The plugin interface. `wasmcmd plugin build` writes this file again if it is missing.

package main

// Action is what a plan asks for, mildest first.
type Action uint8

const (
	Abstain Action = iota
	Keep
	Save
	Update
	Replace
	DeleteThenCreate
	Refuse
)

// Kind says what one side of a change holds.
type Kind uint8

const (
	Absent Kind = iota
	Boolean
	Number
	Text
	JSON
	// Asset holds a SHA-256.
	Asset
	// Secret is hidden, because the plugin was not allowed `secrets`.
	Secret
	// Unknown isn't known until the deployment runs: answer for the worst case.
	Unknown
)

// Value is one side of a change. Text serves the kinds Text, JSON and Asset.
type Value struct {
	Kind    Kind
	Boolean bool
	Number  float64
	Text    string
}

// Change is a leaf that differs.
type Change struct {
	Path          string
	Before, After Value
}

// Snapshot holds a resource's inputs and outputs, as JSON objects.
type Snapshot struct{ Inputs, Outputs string }

// Subject is the resource being decided.
type Subject struct{ Kind, Name, Project, Stack string }

// Plan is a plugin's answer. With no Paths it speaks for every change.
type Plan struct {
	Action          Action
	Reason          string
	Paths, Commands []string
	Variables       map[string]string
}

func main() {}

package main

// Diff is asked on every diff. Most plugins need only Changes.
func Diff(old, next Snapshot) (Plan, error) {
	for _, change := range Changes() {
		if change.Path == "environment.NAME" {
			// A plan speaks for its paths. Other changes get the default, which is an update.
			return Plan{Action: Replace, Reason: "it can't be renamed", Paths: []string{change.Path}}, nil
		}
	}
	return Plan{Action: Abstain}, nil
}

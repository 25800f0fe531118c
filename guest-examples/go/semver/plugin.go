// A patch keeps, a minor version updates, and a major version or a downgrade replaces.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

func parse(version string) ([]int, error) {
	core, _, _ := strings.Cut(strings.ReplaceAll(strings.TrimPrefix(version, "v"), "+", "-"), "-")
	parts := make([]int, 3)
	for index, text := range strings.Split(core, ".") {
		number, err := strconv.Atoi(text)
		if err != nil || index >= len(parts) {
			return nil, fmt.Errorf("not a version: %s", version)
		}
		parts[index] = number
	}
	return parts, nil
}

func classify(old, next []int) (Action, string) {
	switch {
	case slices.Compare(next, old) < 0:
		return Replace, "downgrade"
	case next[0] > old[0]:
		return Replace, "major bump"
	case next[1] > old[1]:
		return Update, "minor bump"
	}
	return Keep, "patch bump"
}

// Diff speaks for the version's path only.
func Diff(_, _ Snapshot) (Plan, error) {
	settings := struct{ Path string }{"environment.VERSION"}
	if err := json.Unmarshal([]byte(Settings()), &settings); err != nil {
		return Plan{}, err
	}
	for _, change := range Changes() {
		before, after, paths := change.Before, change.After, []string{change.Path}
		switch {
		case change.Path != settings.Path:
		case after.Kind == Unknown:
			return Plan{Action: Replace, Reason: "the new version is not known yet", Paths: paths}, nil
		case before.Kind == Text && after.Kind == Text:
			old, oldErr := parse(before.Text)
			next, nextErr := parse(after.Text)
			if err := errors.Join(oldErr, nextErr); err != nil {
				return Plan{}, err
			}
			action, kind := classify(old, next)
			return Plan{Action: action, Reason: kind + ": " + before.Text + " → " + after.Text, Paths: paths}, nil
		case before.Kind != Absent && after.Kind != Absent:
			return Plan{}, fmt.Errorf("%s must be text; if it is secret, allow `secrets`", change.Path)
		}
	}
	return Plan{Action: Abstain}, nil
}

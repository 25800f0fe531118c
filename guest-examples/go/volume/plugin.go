// A volume grows and is relabelled in place, but can't shrink.
package main

import (
	"errors"
	"strconv"
)

// Diff picks among the resource's named updates.
func Diff(_, _ Snapshot) (Plan, error) {
	plan := Plan{Action: Abstain, Reason: "the volume keeps its data"}
	for _, change := range Changes() {
		command := "relabel"
		if change.Path == "environment.SIZE_MB" {
			before, beforeErr := strconv.Atoi(change.Before.Text)
			after, afterErr := strconv.Atoi(change.After.Text)
			if change.After.Kind != Unknown && errors.Join(beforeErr, afterErr) != nil {
				return Plan{}, errors.New("SIZE_MB must be a whole number")
			}
			if change.After.Kind == Unknown || after < before {
				return Plan{Action: Replace, Reason: "a volume can't shrink", Paths: []string{change.Path}}, nil
			}
			command = "resize"
		} else if change.Path != "environment.LABEL" {
			continue
		}
		plan.Action, plan.Paths, plan.Commands = Update, append(plan.Paths, change.Path), append(plan.Commands, command)
	}
	return plan, nil
}

// Package migrate takes a cluster over from Flux, and gives it back. Start at [Migration].
package migrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"holdfast/internal/client"
	"holdfast/internal/cluster"
	"holdfast/internal/preview"
	"holdfast/internal/takeover"
	"holdfast/internal/watch"
)

// Migration is about one cluster.
type Migration struct {
	API    *watch.API
	Client *client.Client
	// Namespace is Flux's, and so Holdfast's.
	Namespace string
	// Say hears of each step.
	Say func(format string, args ...any)
}

// Report is what a takeover would meet.
type Report struct {
	// Controllers are the Deployments that it would scale to zero.
	Controllers []string `json:"controllers"`
	// Flags are those that the reconciler needs, to limit tenants as Flux does.
	Flags []string `json:"flags,omitempty"`
	// Obstacles stop it, unless it is forced.
	Obstacles []string `json:"obstacles"`
	client.Comparison

	lockdown cluster.Settings
}

// Survey changes nothing.
func (m Migration) Survey(ctx context.Context, walk *preview.Walk) (report Report, err error) {
	flux, err := takeover.Look(ctx, m.API, m.Namespace)
	if err = cmp.Or(err, flux.Misplaced()); err != nil {
		return report, err
	}
	if flux.Controllers == nil {
		return report, fmt.Errorf("there is no controller of Flux in %s; name its namespace with --system-namespace, or use holdfast install", m.Namespace)
	}
	for _, controller := range flux.Controllers {
		report.Controllers = append(report.Controllers, controller.Name)
	}
	var unsupported []string
	report.lockdown, unsupported = readFlags(flux.Controllers)
	report.Flags = cluster.Settings{}.Lacks(report.lockdown)
	refused, err := m.Client.Refusals(ctx)
	if err != nil {
		return report, err
	}
	if report.Comparison, err = m.Client.Compare(ctx, walk); err != nil {
		return report, err
	}
	report.Obstacles = append([]string{}, slices.Concat(unsupported, refused, obstaclesIn(report.Comparison))...)
	return report, nil
}

func obstaclesIn(comparison client.Comparison) (obstacles []string) {
	for _, id := range comparison.Busy {
		obstacles = append(obstacles, fmt.Sprintf("%s is in the middle of a Helm action, which would be cut short; try again once it has ended", id))
	}
	for _, unit := range comparison.Renders.Units {
		if unit.Errors != nil {
			obstacles = append(obstacles, fmt.Sprintf("%s fails here: %s", unit.ID, unit.Errors[0]))
		} else if unit.Action != "" {
			obstacles = append(obstacles, fmt.Sprintf("%s would get a Helm %s, since what is deployed is not what its spec asks for; let Flux finish that first", unit.ID, unit.Action))
		}
	}
	return obstacles
}

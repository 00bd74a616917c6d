package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/google/go-cmp/cmp"

	"holdfast/internal/delta"
)

var effectOnObject = regexp.MustCompile(`\b(created|changed|recreated|deleted) [A-Z][\w./-]+`)

// predicted checks that a sync did exactly what a diff said, apart from what the diff said would be held.
func (s *script) predicted(args []string) error {
	if len(args) != 2 {
		return errUsage
	}
	var report delta.Report
	var synced struct{ Changes []struct{ Message string } }
	if err := errors.Join(json.Unmarshal([]byte(s.ReadFile(args[0])), &report), json.Unmarshal([]byte(s.ReadFile(args[1])), &synced)); err != nil {
		return err
	}
	verbs := map[delta.Effect]string{delta.Add: "created", delta.Update: "changed", delta.Recreate: "recreated", delta.Delete: "deleted"}
	var want, got []string
	for _, unit := range report.Units {
		for _, change := range unit.Changes {
			// A unit that is gone has taken its journal along.
			if change.Held == "" && unit.Action != "removal" {
				want = append(want, verbs[change.Effect]+" "+change.Object.String())
			}
		}
	}
	for _, event := range synced.Changes {
		got = append(got, effectOnObject.FindAllString(event.Message, -1)...)
	}
	slices.Sort(want)
	slices.Sort(got)
	if diff := cmp.Diff(want, got); diff != "" || want == nil {
		return fmt.Errorf("the changes (-predicted +made):\n%s", diff)
	}
	return nil
}

// Package journal keeps each unit's timeline: commits, Helm revisions, hand
// edits, heals, pauses and deletions.
//
// A journal is one bounded ConfigMap in the unit's own namespace, so RBAC
// decides who reads it. It holds only text that is already masked, and it is
// written in the background. Start at [Writer] and [Read].
package journal

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/drift"
	"holdfast/internal/object"
)

// Kind is the sort of thing that happened.
type Kind string

// The kinds of entry.
const (
	Commit   Kind = "commit"
	Release  Kind = "release"
	Drift    Kind = "drift" // an edit that was left in place
	Heal     Kind = "heal"  // an edit, and its undoing
	Fight    Kind = "fight"
	Pause    Kind = "pause"
	Resume   Kind = "resume"
	Delete   Kind = "delete"
	Failure  Kind = "failure"
	Hold     Kind = "hold" // something waits for a person
	Approval Kind = "approval"
	Rollback Kind = "rollback"
)

// Entry is one thing that happened.
type Entry struct {
	// Sequence rises within a journal.
	Sequence int64         `json:"sequence"`
	Time     time.Time     `json:"time"`
	Kind     Kind          `json:"kind"`
	Object   object.ID     `json:"object,omitzero"`
	Revision string        `json:"revision,omitempty"`
	Message  string        `json:"message"`
	Fields   []drift.Field `json:"fields,omitempty"`
	// Took is how long a heal was in coming. It is not stored.
	Took time.Duration `json:"-"`
}

// Journal is all that is published about one unit.
type Journal struct {
	Format  int       `json:"format"`
	Unit    object.ID `json:"unit"`
	Entries []Entry   `json:"entries"`
	// Findings is the drift that stands now.
	Findings []Finding `json:"findings,omitempty"`
}

const (
	// Label marks the ConfigMaps of journals.
	Label   = "holdfast.dev/journal"
	format  = 1
	dataKey = "journal.json"

	mostEntries  = 200
	mostFields   = 20
	mostFindings = 50
	longestText  = 2000
	mostBytes    = 256 << 10
)

// Name returns the name of a unit's ConfigMap.
func Name(unit object.ID) string {
	name := fmt.Sprintf("holdfast.%s.%s", strings.ToLower(unit.Kind), unit.Name)
	if len(name) > 253 {
		return fmt.Sprintf("holdfast.%s.%x", strings.ToLower(unit.Kind), sha256.Sum256([]byte(unit.Name)))
	}
	return name
}

// Read decodes the data of a journal's ConfigMap.
func Read(data map[string]string) (Journal, error) {
	var journal Journal
	err := json.Unmarshal([]byte(data[dataKey]), &journal)
	if journal.Format > format {
		return journal, fmt.Errorf("the journal of %s was written by a newer Holdfast; use that version", journal.Unit)
	}
	return journal, err
}

// Last returns the sequence number of the newest entry, or 0.
func (j Journal) Last() int64 {
	if len(j.Entries) == 0 {
		return 0
	}
	return j.Entries[len(j.Entries)-1].Sequence
}

func (j *Journal) add(entries []Entry) {
	for _, entry := range entries {
		entry.Sequence, entry.Fields = j.Last()+1, entry.Fields[:min(len(entry.Fields), mostFields)]
		entry.Message = fmt.Sprintf("%.*s", longestText, entry.Message)
		j.Entries = append(j.Entries, entry)
	}
}

// configMap encodes the journal, less as many of the oldest entries as the bounds require.
func (j Journal) configMap() (*corev1.ConfigMap, error) {
	j.Format, j.Entries = format, j.Entries[max(0, len(j.Entries)-mostEntries):]
	findings := j.Findings[:min(len(j.Findings), mostFindings)]
	j.Findings = nil
	for _, finding := range findings {
		finding.Fields = finding.Fields[:min(len(finding.Fields), mostFields)]
		finding.Error = fmt.Sprintf("%.*s", longestText, finding.Error)
		j.Findings = append(j.Findings, finding)
	}
	for {
		text, err := json.Marshal(j)
		if err != nil {
			return nil, err
		}
		if len(text) <= mostBytes || len(j.Entries) <= 1 {
			return &corev1.ConfigMap{Data: map[string]string{dataKey: string(text)}, ObjectMeta: metav1.ObjectMeta{
				Name: Name(j.Unit), Namespace: j.Unit.Namespace, Labels: map[string]string{Label: "true"},
			}}, nil
		}
		j.Entries = j.Entries[max(1, len(j.Entries)/8):]
	}
}

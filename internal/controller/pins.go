package controller

import (
	"cmp"
	"encoding/json"
	"io/fs"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"

	"holdfast/internal/render"
	"holdfast/internal/source"
)

const pinsKey = "holdfast.dev/dependencies"

// pins are the versions to which a chart's ranges of remote dependencies were
// resolved. They hold while its own files are the same, so that a restart is no upgrade.
type pins struct {
	Files    string            `json:"files"`
	Versions map[string]string `json:"versions"`
}

func (p pins) String() string {
	text, _ := json.Marshal(p) // strings always encode
	return string(text)
}

// load loads a chart with the pins of its last artifact, if they hold, and notes the ones that it used.
func (p *pins) load(files fs.FS, path string, options render.ChartOptions, last *meta.Artifact) (*render.Chart, error) {
	var known pins
	if last != nil {
		_ = json.Unmarshal([]byte(last.Metadata[pinsKey]), &known) // without them, the newest versions
	}
	*p = pins{}
	pinned := options
	pinned.Fetch = func(repository, name, versions string) (fs.FS, error) {
		key := name + " " + versions
		fetched, err := options.Fetch(repository, name, cmp.Or(known.Versions[key], versions))
		if err != nil {
			return nil, err
		}
		if p.Versions == nil {
			p.Versions = map[string]string{}
		}
		version, _, _ := strings.Cut(fetched.(*source.Snapshot).Revision, "@")
		p.Versions[key] = strings.ReplaceAll(version, "_", "+")
		return fetched, nil
	}
	chart, err := render.LoadChart(files, path, pinned)
	if err == nil {
		p.Files = chart.Reads.Digest()
	}
	if err == nil && known.Versions != nil && known.Files != p.Files {
		return p.load(files, path, options, nil)
	}
	return chart, err
}

package release

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"
	helm "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"

	"holdfast/internal/object"
)

const (
	// largestRecord leaves room in a Secret's MiB for what Helm adds as the action goes on.
	largestRecord  = 1<<20 - 16<<10
	largestDecoded = 256 << 20
)

// decode reads the content of one of Helm's Secrets.
func decode(content []byte) (*helm.Release, error) {
	data, err := base64.StdEncoding.AppendDecode(nil, content)
	if err != nil {
		return nil, err
	}
	var reader io.Reader = bytes.NewReader(data)
	if bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		if reader, err = gzip.NewReader(reader); err != nil {
			return nil, err
		}
	}
	var stored helm.Release
	if err := json.NewDecoder(io.LimitReader(reader, largestDecoded)).Decode(&stored); err != nil {
		return nil, err
	}
	if stored.Info == nil || stored.Chart == nil || stored.Chart.Metadata == nil {
		return nil, errors.New("it has no status or no chart")
	}
	return &stored, nil
}

func pack(release *helm.Release) ([]byte, error) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	err := errors.Join(json.NewEncoder(writer).Encode(release), writer.Close())
	return base64.StdEncoding.AppendEncode(nil, packed.Bytes()), err
}

// encode returns the content of a release's Secret. If that would be too
// large it leaves out the chart's largest files, which no helm command reads
// back, and names them.
func encode(release *helm.Release, limit int) (content []byte, omitted []string, err error) {
	slim, chart := *release, *release.Chart
	slim.Chart = &chart
	largest := slices.Concat(chart.Files, chart.Templates)
	slices.SortStableFunc(largest, func(a, b *common.File) int { return cmp.Compare(len(b.Data), len(a.Data)) })
	for {
		if content, err = pack(&slim); err != nil || len(content) <= limit {
			return content, omitted, err
		}
		if len(largest) == 0 {
			return nil, nil, fmt.Errorf("the release needs %d KiB in Helm's storage, which holds 1024; its largest parts are %s; move them to crds/ or to another release",
				len(content)>>10, largestParts(release))
		}
		var dropped []*common.File
		for excess := len(content) - limit; excess > 0 && len(largest) > 0; largest = largest[1:] {
			dropped, omitted, excess = append(dropped, largest[0]), append(omitted, largest[0].Name), excess-len(largest[0].Data)
		}
		isDropped := func(file *common.File) bool { return slices.Contains(dropped, file) }
		chart.Files = slices.DeleteFunc(slices.Clone(chart.Files), isDropped)
		chart.Templates = slices.DeleteFunc(slices.Clone(chart.Templates), isDropped)
	}
}

func largestParts(release *helm.Release) string {
	values, _ := json.Marshal(release.Config) // pack has encoded it
	sizes := map[string]int{"the values": len(values)}
	for _, document := range releaseutil.SplitManifests(release.Manifest) {
		name, _, _ := bytes.Cut(bytes.TrimPrefix([]byte(document), []byte("# Source: ")), []byte("\n"))
		sizes[string(name)] += len(document)
	}
	for _, hook := range release.Hooks {
		sizes[hook.Path] += len(hook.Manifest)
	}
	var names []string
	for name := range sizes {
		names = append(names, name)
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(sizes[b]-sizes[a], cmp.Compare(a, b)) })
	for i, name := range names {
		names[i] = fmt.Sprintf("%s (%d KiB)", name, sizes[name]>>10)
	}
	return object.Join(names, ", ", 3)
}

package release

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	helm "helm.sh/helm/v4/pkg/release/v1"
)

func TestEncodeLeavesOutTheLargestFiles(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	noise := func(kibibytes int) []byte {
		data := make([]byte, kibibytes<<10)
		_, _ = random.Read(data)
		return data
	}
	names := func(c *chart.Chart) (names []string) {
		for _, file := range slices.Concat(c.Files, c.Templates) {
			names = append(names, file.Name)
		}
		return names
	}
	release := &helm.Release{Info: &helm.Info{}, Manifest: "---\n# Source: web/big.yaml\n" + hex.EncodeToString(noise(2)), Chart: &chart.Chart{
		Metadata:  &chart.Metadata{Name: "web"},
		Files:     []*common.File{{Name: "small", Data: noise(1)}, {Name: "large", Data: noise(100)}},
		Templates: []*common.File{{Name: "medium", Data: noise(60)}},
	}}
	for limit, want := range map[int]struct{ kept, omitted []string }{
		250 << 10: {[]string{"small", "large", "medium"}, nil},
		150 << 10: {[]string{"small", "medium"}, []string{"large"}},
		72 << 10:  {[]string{"small"}, []string{"large", "medium"}},
	} {
		content, omitted, err := encode(release, limit)
		if err != nil || len(content) > limit {
			t.Fatalf("got %d bytes under a limit of %d: %v", len(content), limit, err)
		}
		stored, err := decode(content)
		if err != nil {
			t.Fatal(err)
		}
		check(t, want.omitted, omitted)
		check(t, want.kept, names(stored.Chart))
		check(t, release.Manifest, stored.Manifest)
	}
	if _, _, err := encode(release, 1<<10); !strings.Contains(fmt.Sprint(err), "its largest parts are web/big.yaml (4 KiB)") {
		t.Errorf("a manifest over the limit: got %v", err)
	}
	// Helm goes on using the chart that was passed in.
	check(t, []string{"small", "large", "medium"}, names(release.Chart))
}

package migrate

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"holdfast/internal/convert"
)

func TestWriteFiles(t *testing.T) {
	edits := []convert.Edit{
		{File: "a.yaml", Before: []byte("old"), After: []byte("new")},
		{File: "new/deep/b.yaml", Created: true, After: []byte("made")},
	}
	untouched := map[string]string{".": "", "a.yaml": "old", "z.yaml": "old"}
	for name, c := range map[string]struct {
		last convert.Edit
		want map[string]string
	}{
		"all are written":       {convert.Edit{File: "z.yaml", Before: []byte("old"), After: []byte("z")}, map[string]string{".": "", "a.yaml": "new", "new": "", "new/deep": "", "new/deep/b.yaml": "made", "z.yaml": "z"}},
		"one was edited since":  {convert.Edit{File: "z.yaml", Before: []byte("older")}, untouched},
		"one is in the way":     {convert.Edit{File: "z.yaml", Created: true}, untouched},
		"a folder is a file":    {convert.Edit{File: "z.yaml/c.yaml", Created: true}, untouched},
		"the last rename fails": {convert.Edit{File: "z.yaml", Before: []byte("old")}, untouched},
	} {
		t.Run(name, func(t *testing.T) {
			dir, all := t.TempDir(), append(edits[:2:2], c.last)
			for _, file := range []string{"a.yaml", "z.yaml"} {
				if err := os.WriteFile(filepath.Join(dir, file), []byte("old"), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			if name == "the last rename fails" {
				// The file's place becomes a folder after it is staged.
				all = append(all, convert.Edit{File: "x", Created: true}, convert.Edit{File: "x/y", Created: true})
			}
			if err := WriteFiles(dir, all); (err == nil) != (c.want["a.yaml"] == "new") || err != nil && !strings.Contains(err.Error(), "nothing was changed") {
				t.Errorf("got the error %v", err)
			}
			got := map[string]string{}
			_ = fs.WalkDir(os.DirFS(dir), ".", func(file string, _ fs.DirEntry, _ error) error {
				data, _ := os.ReadFile(filepath.Join(dir, file))
				got[file] = string(data)
				return nil
			})
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if info, err := os.Stat(filepath.Join(dir, "a.yaml")); err != nil || info.Mode().Perm() != 0o600 {
				t.Errorf("the file lost its mode: %v, %v", info, err)
			}
		})
	}
}

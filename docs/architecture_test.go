// Package docs checks that the manual is true to the code.
package docs

import (
	"cmp"
	"go/build"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var packageRow = regexp.MustCompile("(?m)^\\| (\\d?) ?\\| `(\\w+)` \\|")

func TestPackagesFollowTheImportRule(t *testing.T) {
	page, err := os.ReadFile("architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	above, layer := map[string]bool{}, ""
	for _, row := range packageRow.FindAllStringSubmatch(string(page), -1) {
		if row[1] != "" {
			layer = row[1]
		}
		name := row[2]
		pkg, err := build.ImportDir("../internal/"+name, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, path := range pkg.Imports {
			if own, internal := strings.CutPrefix(path, "holdfast/internal/"); internal && !above[own] {
				t.Errorf("%s imports %s, which is not listed above it", name, own)
			}
			if layer <= "2" && isClient(path) {
				t.Errorf("%s is in layer %s, and imports the client %s", name, layer, path)
			}
		}
		above[name] = true
	}
	folders, err := os.ReadDir("../internal")
	if err != nil {
		t.Fatal(err)
	}
	for _, folder := range folders {
		if !above[folder.Name()] {
			t.Errorf("%s is not listed", folder.Name())
		}
	}
}

var isClient = regexp.MustCompile(`^(net/http$|k8s\.io/client-go/(kubernetes$|kubernetes/typed|dynamic|rest|discovery|metadata)|github\.com/go-git/.*/transport)`).MatchString

var link = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)

func TestLinksLeadSomewhere(t *testing.T) {
	inside, _ := filepath.Glob("*.md") // the patterns are valid
	outside, _ := filepath.Glob("../*.md")
	notInAnchors := regexp.MustCompile(`[^\w\n# -]`)
	for _, page := range append(inside, outside...) {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, found := range link.FindAllStringSubmatch(string(text), -1) {
			target := filepath.Join(filepath.Dir(page), cmp.Or(found[1], filepath.Base(page)))
			content, _ := os.ReadFile(target) // a folder has none
			headings := strings.ReplaceAll(strings.ToLower(notInAnchors.ReplaceAllString(string(content), "")), " ", "-")
			if _, err := os.Stat(target); err != nil || found[2] != "" && !strings.Contains(headings, "#-"+found[2]+"\n") {
				t.Errorf("%s: %s leads nowhere", page, found[0])
			}
		}
	}
}

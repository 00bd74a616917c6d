package cli

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "write docs/cli.md")

func TestManual(t *testing.T) {
	const file = "../../docs/cli.md"
	if *update {
		if err := os.WriteFile(file, []byte(manual()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	written, err := os.ReadFile(file)
	if diff := cmp.Diff(string(written), manual()); diff != "" {
		t.Errorf("run make generate (%v):\n%s", err, diff)
	}
}

func TestCommandsHaveExamplesAndShapes(t *testing.T) {
	for _, command := range newRoot(&session{}).Commands() {
		if command.Example == "" && command.Name() != "version" {
			t.Errorf("%s has no example", command.Name())
		}
		if command.Flags().Lookup("output") != nil && results[command.Name()] == nil {
			t.Errorf("the JSON of %s is not documented", command.Name())
		}
	}
}

func TestMarkdownKeepsTextAsText(t *testing.T) {
	page := markdown("1 to add.", []diffLine{{1, "+", plain("````\n@everyone <img>")}})
	if want := "\n`````diff\n+   ````; @everyone <img>\n`````"; !strings.HasSuffix(page, want) {
		t.Errorf("got %q", page)
	}
}

func TestColour(t *testing.T) {
	t.Setenv("TERM", "xterm")
	for _, test := range []struct {
		width         int
		noColor, want string
	}{{80, "", "\x1b[31mx\x1b[0m"}, {80, "1", "x"}, {0, "", "x"}} {
		t.Setenv("NO_COLOR", test.noColor)
		if got := (&session{Streams: Streams{Width: test.width}}).paint(red, "x"); got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

var (
	// tutorialStep is a block of commands, and the block of output that follows it, if any.
	tutorialStep = regexp.MustCompile("(?s)```sh\n(.*?)```\n(?:\n```text\n(.*?)```\n)?")
	statedExit   = regexp.MustCompile(`# exits (\d)$`)
)

const endOfStep = "-- end of step --\n"

// tutorialScript stops at the first command that does not exit with 0, or as its comment says.
func tutorialScript(steps [][]string) string {
	var script strings.Builder
	// The binaries are built already, so make has only to know the targets.
	script.WriteString("make() { command make --dry-run \"$@\" >/dev/null; }\n")
	script.WriteString("trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT\n")
	for _, step := range steps {
		for command := range strings.SplitSeq(strings.TrimSpace(step[1]), "\n") {
			want := "0"
			if stated := statedExit.FindStringSubmatch(command); stated != nil {
				want = stated[1]
			}
			quoted := strings.ReplaceAll(command, "'", `'\''`)
			fmt.Fprintf(&script, "%s\ncode=$?; [ $code = %s ] || { echo \"exit code $code from:\" '%s'; exit 1; }\n", command, want, quoted)
		}
		fmt.Fprintf(&script, "echo '%s'\n", strings.TrimSpace(endOfStep))
	}
	return script.String()
}

// shownOutput matches output that has the lines in order. Any run of spaces is as good as another, and … is anything.
func shownOutput(lines string) *regexp.Regexp {
	var pattern strings.Builder
	for line := range strings.Lines(lines) {
		words := regexp.QuoteMeta(strings.Join(strings.Fields(line), " "))
		pattern.WriteString("(?m:^ *" + strings.NewReplacer(" … ", " (.* )?", " ", " +", "…", ".*").Replace(words) + " *$)(?s:.*)")
	}
	return regexp.MustCompile(pattern.String())
}

// The tutorial's commands run as written, in one shell and a sandbox of their own, and print what the page shows.
func TestGettingStarted(t *testing.T) {
	page, err := os.ReadFile("../docs/getting-started.md")
	if err != nil {
		t.Fatal(err)
	}
	steps := tutorialStep.FindAllStringSubmatch(string(page), -1)
	if len(steps) == 0 || strings.Contains(tutorialStep.ReplaceAllString(string(page), ""), "```") {
		t.Fatal("each block of the page must be sh, or text that directly follows one")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*Patience)
	defer cancel()
	shell, home := exec.CommandContext(ctx, "bash", "-c", tutorialScript(steps)), t.TempDir()
	shell.Dir, shell.Env = "..", append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + home}, gitEnv...)
	shell.SysProcAttr, shell.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, Patience
	shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGTERM) }
	out, err := shell.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if *transcript {
		t.Logf("%s", out)
	}
	printed := strings.Split(string(out), endOfStep)
	for i, step := range steps {
		if !shownOutput(step[2]).MatchString(printed[i]) {
			t.Errorf("the commands\n%s\nprint\n%s\nand the page shows\n%s", step[1], printed[i], step[2])
		}
	}
}

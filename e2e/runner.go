package e2e

import (
	"flag"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

var transcript = flag.Bool("transcript", false, "with -v, print every command of every scenario, not only the step that fails")

// runner is a testing.T for testscript that can run scripts one at a time, and
// under which -v lists each scenario, skipped ones included, without its transcript.
type runner struct {
	*testing.T
	serial bool
}

func (r runner) Run(name string, f func(testscript.T)) {
	r.T.Run(name, func(t *testing.T) { f(runner{t, r.serial}) })
}

func (r runner) Parallel() {
	if !r.serial {
		r.T.Parallel()
	}
}

func (r runner) Verbose() bool { return *transcript }

func (r runner) Log(args ...any) {
	if r.Failed() || *transcript {
		r.T.Log(args...)
	}
}

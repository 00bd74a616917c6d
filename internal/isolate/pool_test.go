package isolate

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"holdfast/internal/render"
)

func TestMain(m *testing.M) {
	if os.Args[len(os.Args)-1] == Command {
		Serve(os.Stdin, os.Stdout)
	}
	m.Run()
}

// hooked calls a function whenever the child asks for a file.
type hooked struct {
	files fs.FS
	asked func()
}

func (h hooked) Open(name string) (fs.File, error) {
	h.asked()
	return h.files.Open(name)
}

func TestACrashFailsOneRender(t *testing.T) {
	pool, files := NewPool(DefaultLimits), fstest.MapFS{"map.yaml": {Data: []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}")}}
	works := func() {
		t.Helper()
		if result, err := pool.Kustomization(t.Context(), files, render.KustomizationSpec{}); err != nil || len(result.Manifests) != 1 {
			t.Fatalf("it gives %v, %v", result.Manifests, err)
		}
	}
	works()
	doomed, err := pool.take()
	if err != nil {
		t.Fatal(err)
	}
	pool.keep(doomed)
	crash := func() { _ = doomed.process.Process.Signal(syscall.SIGKILL) } // it may have ended already
	_, err = pool.Kustomization(t.Context(), hooked{files, crash}, render.KustomizationSpec{})
	if !errors.Is(err, ErrRunaway) || !strings.Contains(err.Error(), "by a crash") {
		t.Errorf("the error is %v", err)
	}
	works()
}

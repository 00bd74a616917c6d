package e2e

import (
	"flag"
	"log"
	"testing"
)

func TestMain(m *testing.M) {
	// Scenarios mostly wait, so even two cores can take four. -parallel overrides this.
	if err := flag.Set("test.parallel", "4"); err != nil {
		log.Fatal(err)
	}
	m.Run()
	if err := closeShared(); err != nil {
		log.Fatal(err)
	}
}

func TestScenarios(t *testing.T) {
	sandbox := Shared(t)
	sandbox.Reset(t)
	reconciler := sandbox.Reconciler(t)
	if err := reconciler.Start(); err != nil {
		t.Fatal(err)
	}
	RunScripts(t, "testdata", reconciler, false)
}

func TestAlone(t *testing.T) {
	RunScripts(t, "testdata/alone", nil, false)
}

func TestMigration(t *testing.T) {
	t.Run("with the real Flux", func(t *testing.T) {
		if fluxControllers == "" {
			t.Skip("needs FLUX_CONTROLLERS")
		}
		RunScripts(t, "testdata/migration", nil, true)
	})
	t.Run("from a recording", func(t *testing.T) { RunScripts(t, "testdata/migration", nil, false) })
}

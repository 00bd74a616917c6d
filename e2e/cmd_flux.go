package e2e

import (
	"errors"
	"os"
	"os/exec"
)

// fluxBinary is the real flux CLI. Scenarios that need it skip where it is not named.
var fluxBinary = os.Getenv("FLUX_BIN")

// flux runs the flux CLI in $NS. "! flux" demands that it runs and fails.
func (s *script) flux(args []string) error {
	if len(args) == 0 {
		return errUsage
	}
	err := s.Exec(fluxBinary, append([]string{"--namespace", s.namespace, "--timeout", Patience.String()}, args...)...)
	if _, failed := errors.AsType[*exec.ExitError](err); failed {
		return mismatch{err}
	}
	return err
}

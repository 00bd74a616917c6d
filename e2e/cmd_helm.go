package e2e

import (
	"fmt"
	"strings"

	"helm.sh/helm/v4/pkg/release/common"
	helm "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"
)

// forge rewrites a release's newest revision with Helm's own storage driver:
// its status, and optionally a piece of its manifest.
func (s *script) forge(args []string) error {
	if len(args) != 2 && len(args) != 4 {
		return errUsage
	}
	releases := storage.Init(driver.NewSecrets(s.sandbox.Client.CoreV1().Secrets(s.namespace)))
	last, err := releases.Last(args[0])
	if err != nil {
		return err
	}
	revision := last.(*helm.Release)
	revision.Info.Status = common.Status(args[1])
	if len(args) == 4 {
		if !strings.Contains(revision.Manifest, args[2]) {
			return fmt.Errorf("the manifest does not contain %q", args[2])
		}
		revision.Manifest = strings.ReplaceAll(revision.Manifest, args[2], args[3])
	}
	return releases.Update(revision)
}

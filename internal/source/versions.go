package source

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// newest picks the highest of the versions that is in the range and matches the
// filter. A version that is spelled like the range wins. OCI tags have _ for +.
// As in Flux, a version has three numbers, so that a tag like 20240131 or 1.2 is none.
func newest(versions []string, wanted, filter string) (string, error) {
	pattern, err := regexp.Compile(filter)
	if err != nil {
		return "", fmt.Errorf("semverFilter: %w", err)
	}
	spelled := func(version string) string { return strings.ReplaceAll(version, "_", "+") }
	constraint, err := semver.NewConstraint(cmp.Or(wanted, "*"))
	if err != nil {
		return "", fmt.Errorf("%q is not a version or a range; write it like 1.2.3 or >=1.2.0", wanted)
	}
	var best *semver.Version
	var picked string
	for _, text := range versions {
		version, err := semver.StrictNewVersion(strings.TrimPrefix(spelled(text), "v"))
		if err != nil || !pattern.MatchString(text) || !constraint.Check(version) {
			continue
		}
		if spelled(text) == wanted {
			return text, nil
		}
		if best == nil || cmp.Or(version.Compare(best), strings.Compare(text, picked)) > 0 {
			best, picked = version, text
		}
	}
	if best == nil {
		return "", fmt.Errorf("none of its %d versions is in the range %q; publish one, or correct the range", len(versions), wanted)
	}
	return picked, nil
}

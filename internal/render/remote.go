package render

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"holdfast/internal/object"
)

// Kustomize would fetch a URL by itself, with the git binary and with no
// timeout. So each URL is rewritten to a path under [object.RemoteDir], where
// the files that are rendered have it mounted.

var (
	remoteReference = regexp.MustCompile(`(?i)^(git::)?([a-z][a-z0-9+.-]*://|[\w.-]+@[\w.-]+[:/]|github\.com[:/])`)
	// These end the repository's part of a path, the first that is found.
	repositoryEnds = []*regexp.Regexp{
		regexp.MustCompile(`^(.*/_git/[^/]+)(?:/+(.*))?$`), regexp.MustCompile(`^(.+?)//(.*)$`),
		regexp.MustCompile(`^(.+?\.git)(?:/(.*))?$`), regexp.MustCompile(`^(/[^/]+(?:/[^/]+)?)(?:/(.*))?$`),
	}
)

// parseRemote reads a URL as kustomize does, and returns the path within what it names.
func parseRemote(reference string, mayBeFolder bool) (remote object.Remote, within string, err error) {
	text := strings.TrimPrefix(reference, "git::")
	if rest, isGitHub := strings.CutPrefix(text, "github.com"); isGitHub && strings.IndexAny(rest, ":/") == 0 {
		text = "https://github.com/" + rest[1:]
	}
	address, err := url.Parse(text)
	if err != nil || !slices.Contains([]string{"http", "https"}, address.Scheme) {
		return remote, "", fmt.Errorf("%s cannot be fetched; use an https:// URL, or spec.include of the GitRepository if it needs a login", object.WithoutPassword(reference))
	}
	ref := cmp.Or(address.Query().Get("ref"), address.Query().Get("version"))
	namesRepository := strings.Contains(address.Path, "//") || strings.Contains(address.Path, ".git/")
	if isFile := slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(address.Path)); !namesRepository && (isFile || !mayBeFolder) {
		return object.Remote{URL: address.String()}, object.RemoteFile, nil
	}
	for _, end := range repositoryEnds {
		if parts := end.FindStringSubmatch(address.Path); parts != nil {
			address.Path, within = parts[1], parts[2]
			break
		}
	}
	address.RawQuery = ""
	return object.Remote{URL: address.String(), Ref: ref, Git: true}, clean(within), nil
}

// mountRemotes rewrites the URLs in the kustomization file of the given name.
func (b *build) mountRemotes(k *kustomization, name string) error {
	for _, reference := range k.references() {
		key, target := reference.split()
		if !remoteReference.MatchString(target) {
			continue
		}
		if exists, _ := b.tree.stat(clean(path.Join(path.Dir(name), target))); exists && !strings.Contains(target, ":") {
			*reference.text = key + "./" + target
			continue
		}
		if !b.mayFetch {
			return fmt.Errorf("%s: remote references are switched off; copy %s into the repository", name, object.WithoutPassword(target))
		}
		remote, within, err := parseRemote(target, reference.role == asManifests)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if reference.keyed && key == "" {
			key = path.Base(target) + "="
		}
		relative, err := filepath.Rel(path.Dir(name), path.Join(remote.Dir(), within))
		if err != nil {
			return err
		}
		*reference.text = key + "./" + relative
	}
	return nil
}

package alert

import (
	"cmp"
	"crypto/sha1"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

var commitHash = regexp.MustCompile(`(?:^|sha1:|/)([0-9a-f]{40})$`)

// commit returns the hash that the event is about, or "".
func (e Event) commit() string {
	if found := commitHash.FindStringSubmatch(cmp.Or(e.Metadata["commit"], e.Metadata[OriginRevision], e.Metadata[Revision])); found != nil {
		return found[1]
	}
	return ""
}

// repository returns the host of a repository's address, as HTTPS if that is SSH, and its path.
func (p provider) repository() (host *url.URL, path string) {
	if host = at(p.address); host.Scheme == "ssh" {
		host = &url.URL{Scheme: "https", Host: host.Hostname()}
	}
	return host, strings.TrimSuffix(strings.Trim(p.address.Path, "/"), ".git")
}

func (p provider) ownedRepository() (host *url.URL, owner, name string, err error) {
	host, path := p.repository()
	if owner, name, _ = strings.Cut(path, "/"); name == "" || strings.Contains(name, "/") {
		err = errors.New("its address is no repository; write it like https://git.example.com/owner/name")
	}
	return host, owner, name, err
}

// status has only the reason for a description. The repository's readers may be more than the cluster's.
func (p provider) status(e Event, idField, failure string) fields {
	return fields{idField: clip(p.statusID, 255), "state": e.either(failure, "success"), "description": clip(e.description(), 140)}
}

func gitHub(p provider, e Event) ([]request, error) {
	host, owner, name, err := p.ownedRepository()
	switch {
	case host.Host == "github.com" || strings.HasSuffix(host.Host, ".ghe.com"):
		host.Host = "api." + host.Host
	case !strings.HasPrefix(host.Host, "api."):
		host = below(host, "api", "v3")
	}
	r := post(below(host, "repos", owner, name, "statuses", e.commit()), p.status(e, "context", "failure"))
	return []request{r.bearer(p.token).with("Accept", "", "application/vnd.github+json")}, err
}

func gitLab(p provider, e Event) ([]request, error) {
	host, project := p.repository()
	return []request{post(below(host, "api", "v4", "projects", project, "statuses", e.commit()), p.status(e, "name", "failed")).with("Private-Token", "", p.token)}, nil
}

func gitea(p provider, e Event) ([]request, error) {
	host, owner, name, err := p.ownedRepository()
	return []request{post(below(host, "api", "v1", "repos", owner, name, "statuses", e.commit()), p.status(e, "context", "failure")).with("Authorization", "token ", p.token)}, err
}

// bitbucket overwrites the status that has the same key, which is Flux's hash of the ID.
func bitbucket(p provider, e Event) ([]request, error) {
	host, owner, name, err := p.ownedRepository()
	status := fields{
		"key": fmt.Sprintf("%x", sha1.Sum([]byte(p.statusID))), "name": strings.ToLower(e.InvolvedObject.Kind + "/" + e.InvolvedObject.Name),
		"state": e.either("FAILED", "SUCCESSFUL"), "description": e.description(), "url": host.String(),
	}
	if host.Host == "bitbucket.org" {
		host.Host = "api." + host.Host
	}
	user, password, _ := strings.Cut(p.token, ":")
	return []request{post(below(host, "2.0", "repositories", owner, name, "commit", e.commit(), "statuses", "build"), status).bearer(p.token).basic(user, password)}, err
}

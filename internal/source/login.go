package source

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// login picks the credentials for a repository: the longest entry of the pull Secrets that covers it.
func (o OCI) login(repository name.Repository) (authn.Authenticator, error) {
	if o.Access.Username+o.Access.Password != "" {
		return &authn.Basic{Username: o.Access.Username, Password: o.Access.Password}, nil
	}
	login, longest := authn.Anonymous, 0
	for _, text := range o.Logins {
		var config struct {
			Auths map[string]authn.AuthConfig `json:"auths"`
		}
		if json.Unmarshal(text, &config) != nil {
			return nil, fmt.Errorf("%w: a pull Secret's .dockerconfigjson cannot be read; make it with kubectl create secret docker-registry", ErrAccess)
		}
		for _, server := range slices.Sorted(maps.Keys(config.Auths)) {
			if scope := scopeOf(server); len(scope) > longest && strings.HasPrefix(repository.Name()+"/", scope) {
				login, longest = authn.FromConfig(config.Auths[server]), len(scope)
			}
		}
	}
	return login, nil
}

// scopeOf turns a server as Docker spells it into a prefix of repository names.
func scopeOf(server string) string {
	server = strings.TrimPrefix(strings.TrimPrefix(server, "https://"), "http://")
	host, within, _ := strings.Cut(strings.TrimSuffix(server, "/"), "/")
	if registry, err := name.NewRegistry(host); err == nil {
		host = registry.Name()
	}
	if within == "" || within == "v1" || within == "v2" {
		return host + "/"
	}
	return host + "/" + within + "/"
}

package client

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	authorization "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"holdfast/internal/object"
)

// right is one verb on one resource. Without a namespace it is for all of them.
type right struct{ verb, group, resource, namespace string }

func rightsTo(verb, namespace string, kinds ...schema.GroupKind) (rights []right) {
	for _, kind := range kinds {
		// The guess is right for these kinds, and works before their CRDs exist.
		resource, _ := apimeta.UnsafeGuessKindToResource(kind.WithVersion(""))
		rights = append(rights, right{verb, kind.Group, resource.Resource, namespace})
	}
	return rights
}

// rightsToRead is what [Client.follow] takes. Within one namespace, it does without the sources.
func rightsToRead(namespace string) []right {
	kinds := fluxKinds
	if namespace != "" {
		kinds = []schema.GroupKind{object.Kustomization, object.HelmRelease}
	}
	return append(rightsTo("list", namespace, kinds...), rightsTo("watch", namespace, kinds...)...)
}

// need is what some commands take.
type need struct {
	commands string
	rights   []right
}

// needsIn leaves out the rights on managed objects, which depend on the target.
func needsIn(namespace string) []need {
	read, secrets := rightsToRead(namespace), rightsTo("list", namespace, schema.GroupKind{Kind: "Secret"})
	asked := slices.DeleteFunc(slices.Clone(fluxKinds), func(kind schema.GroupKind) bool { return kind == object.ExternalArtifact })
	return []need{
		{"status", read},
		{"diff", slices.Concat(read, rightsTo("list", namespace, object.GitRepository), rightsTo("watch", namespace, object.GitRepository))},
		{"log, drift", slices.Concat(read, rightsTo("list", namespace, object.ConfigMap))},
		{"drift of plain Helm releases", slices.Concat(read, secrets)},
		{"pause, approve", slices.Concat(read, rightsTo("patch", namespace, object.Kustomization, object.HelmRelease))},
		{"sync, resume, rollback", slices.Concat(read, rightsTo("patch", namespace, asked...))},
		{"run", []right{{"*", "*", "*", ""}}},
	}
}

// checkAccess also returns the namespace to look at: the one asked for, or else all if the person may read them, or else their own.
func (c *Client) checkAccess(ctx context.Context) (namespace string, checks []Check, err error) {
	allowed := map[right]bool{}
	if namespace = c.Namespace; namespace == "" {
		lacking, err := c.lacks(ctx, rightsToRead(""), allowed)
		if err != nil {
			return "", nil, err
		}
		if len(lacking) > 0 {
			namespace = c.Home
		}
	}
	var usable []string
	for _, n := range needsIn(namespace) {
		lacking, err := c.lacks(ctx, n.rights, allowed)
		if err != nil {
			return "", nil, err
		}
		if len(lacking) == 0 {
			usable = append(usable, n.commands)
		} else {
			checks = append(checks, Check{"access", CheckLimited, "you may not use " + n.commands, "ask for " + describeRights(lacking)})
		}
	}
	if usable != nil {
		checks = slices.Insert(checks, 0, Check{"access", CheckOK, "you may use " + strings.Join(usable, ", "), ""})
	}
	return namespace, checks, nil
}

// lacks returns the rights that the person does not have. It asks about those that are not yet in allowed, and adds them.
func (c *Client) lacks(ctx context.Context, rights []right, allowed map[right]bool) ([]right, error) {
	client, err := authorization.NewForConfig(c.api.Config)
	if err != nil {
		return nil, err
	}
	unknown := slices.DeleteFunc(slices.Clone(rights), func(r right) bool { _, known := allowed[r]; return known })
	answers := make([]bool, len(unknown))
	var asking errgroup.Group
	for i, r := range unknown {
		asking.Go(func() error {
			review, err := client.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
				ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: r.verb, Group: r.group, Resource: r.resource, Namespace: r.namespace},
			}}, metav1.CreateOptions{})
			answers[i] = err == nil && review.Status.Allowed
			return err
		})
	}
	if err := asking.Wait(); err != nil {
		return nil, fmt.Errorf("ask the cluster what you may do: %w", err)
	}
	for i, r := range unknown {
		allowed[r] = answers[i]
	}
	return slices.DeleteFunc(slices.Clone(rights), func(r right) bool { return allowed[r] }), nil
}

// describeRights puts rights of one namespace in the words of a Role.
func describeRights(rights []right) string {
	if rights[0].verb == "*" {
		return "the role cluster-admin"
	}
	var verbs, parts []string
	resources := map[string][]string{}
	for _, r := range rights {
		if resources[r.verb] == nil {
			verbs = append(verbs, r.verb)
		}
		resources[r.verb] = append(resources[r.verb], r.resource)
	}
	for _, verb := range verbs {
		parts = append(parts, verb+" on "+strings.Join(resources[verb], ", "))
	}
	return strings.Join(parts, "; ") + " " + placeOf(rights[0].namespace)
}

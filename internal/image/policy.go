// Package image decides which tag of an image is the latest, and what a repository's files look like with it.
//
// It talks to nobody, and changes no byte of a file but those of a marked value. Start at [NewPolicy] and [Update].
package image

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	reflectorv1 "github.com/fluxcd/image-reflector-controller/api/v1"
)

// Exclusion matches the tags that a scan leaves out.
type Exclusion []*regexp.Regexp

// NewExclusion compiles an ImageRepository's exclusionList.
func NewExclusion(patterns []string) (exclusion Exclusion, err error) {
	for i, pattern := range patterns {
		compiled, err := regexp.Compile(pattern)
		if err != nil {
			return nil, fmt.Errorf("spec.exclusionList[%d]: %w; correct it", i, err)
		}
		exclusion = append(exclusion, compiled)
	}
	return exclusion, nil
}

var validTag = regexp.MustCompile(`^\w[\w.-]{0,127}$`)

// Keep returns the other tags, each once, in descending order. Text that cannot be a tag is dropped, since it would end up in Git.
func (e Exclusion) Keep(tags []string) []string {
	kept := slices.DeleteFunc(slices.Clone(tags), func(tag string) bool {
		return !validTag.MatchString(tag) || slices.ContainsFunc(e, func(pattern *regexp.Regexp) bool { return pattern.MatchString(tag) })
	})
	slices.Sort(kept)
	slices.Reverse(kept)
	return slices.Compact(kept)
}

// Policy picks one of an image's tags.
type Policy struct {
	choice  reflectorv1.ImagePolicyChoice
	within  *semver.Constraints
	filter  *regexp.Regexp
	extract string
}

// NewPolicy checks an ImagePolicy's spec.
func NewPolicy(spec reflectorv1.ImagePolicySpec) (p Policy, err error) {
	filter := cmp.Or(spec.FilterTags, &reflectorv1.TagFilter{})
	p.choice, p.extract = spec.Policy, filter.Extract
	if p.filter, err = regexp.Compile(filter.Pattern); err != nil {
		return p, fmt.Errorf("spec.filterTags.pattern: %w; correct it", err)
	}
	if strings.Count(p.extract, "$") > 16 || len(p.extract) > 256 {
		return p, errors.New("spec.filterTags.extract has more than 16 groups or 256 bytes; shorten it")
	}
	if p.choice.SemVer != nil {
		if p.within, err = semver.NewConstraint(p.choice.SemVer.Range); err != nil {
			return p, fmt.Errorf("spec.policy.semver.range %q is not a range; write it like 1.x or >=1.2.0", p.choice.SemVer.Range)
		}
	} else if p.choice.Alphabetical == nil && p.choice.Numerical == nil {
		return p, errors.New("spec.policy is empty; give it semver, alphabetical or numerical")
	}
	return p, nil
}

// candidate is a tag, and what it is ordered by.
type candidate[T any] struct {
	tag  string
	rank T
}

// Latest picks a tag. Their order has no bearing: of two that rank alike, the later in the alphabet wins.
func (p Policy) Latest(tags []string) (string, error) {
	var passed []candidate[string]
	for _, tag := range tags {
		if match := p.filter.FindStringSubmatchIndex(tag); match != nil && p.extract == "" {
			passed = append(passed, candidate[string]{tag, tag})
		} else if match != nil {
			passed = append(passed, candidate[string]{tag, string(p.filter.ExpandString(nil, p.extract, tag, match))})
		}
	}
	switch {
	case len(tags) == 0:
		return "", errors.New("the image has no tags; push one, or correct spec.exclusionList of the ImageRepository")
	case passed == nil:
		return "", errors.New("no tag matches spec.filterTags.pattern; push one, or correct the pattern")
	case p.within != nil:
		return p.highestVersion(passed)
	case p.choice.Alphabetical == nil:
		return lastNumber(passed, p.choice.Numerical.Order)
	case !slices.ContainsFunc(passed, func(c candidate[string]) bool { return c.rank != "" }):
		return "", errors.New("spec.filterTags.extract gives nothing for any tag; name a group that the pattern has")
	}
	return last(passed, p.choice.Alphabetical.Order, strings.Compare), nil
}

// highestVersion passes over the tags that are not three numbers, as Flux does.
func (p Policy) highestVersion(passed []candidate[string]) (string, error) {
	var versions []candidate[*semver.Version]
	for _, c := range passed {
		if version, err := semver.NewVersion(c.rank); err == nil && threeNumbers.MatchString(c.rank) && p.within.Check(version) {
			versions = append(versions, candidate[*semver.Version]{c.tag, version})
		}
	}
	if versions == nil {
		return "", fmt.Errorf("no tag is a version in the range %q; push one, or correct spec.policy.semver.range", p.choice.SemVer.Range)
	}
	return last(versions, "", (*semver.Version).Compare), nil
}

var (
	threeNumbers = regexp.MustCompile(`^v?\d+\.\d+\.\d+`)
	decimal      = regexp.MustCompile(`^-?\d+(\.\d+)?$`)
)

// lastNumber compares exactly, since a float cannot tell two timestamps in nanoseconds apart.
func lastNumber(passed []candidate[string], order string) (string, error) {
	var numbers []candidate[*big.Rat]
	for _, c := range passed {
		if !decimal.MatchString(c.rank) {
			return "", fmt.Errorf("the tag %s gives %q, which is not a number; leave it out with spec.filterTags", c.tag, c.rank)
		}
		number, _ := new(big.Rat).SetString(c.rank) // it is a decimal
		numbers = append(numbers, candidate[*big.Rat]{c.tag, number})
	}
	return last(numbers, order, (*big.Rat).Cmp), nil
}

func last[T any](all []candidate[T], order string, compare func(a, b T) int) string {
	return slices.MaxFunc(all, func(a, b candidate[T]) int {
		ranked := compare(a.rank, b.rank)
		if order == "desc" {
			ranked = -ranked
		}
		return cmp.Or(ranked, strings.Compare(a.tag, b.tag))
	}).tag
}

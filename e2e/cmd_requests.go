package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

const filterUsage = "[-all] [-verbs writes|VERB,...] [-resource RESOURCE] [-name NAME] [-user USER]"

// requests sets a mark, or counts the API requests since the last one. Unless
// flags say otherwise, it counts those of the reconciler that concern $NS.
func (s *script) requests(args []string) error {
	if len(args) == 1 && args[0] == "mark" {
		return s.setMark()
	}
	if len(args) < 2 || args[0] != "max" && args[0] != "exactly" {
		return errUsage
	}
	most, err := strconv.Atoi(args[1])
	if err != nil {
		return errUsage
	}
	filter, err := s.parseFilter(args[2:])
	if err != nil {
		return err
	}
	if args[0] == "exactly" {
		return s.countRequests(filter, most, most)
	}
	return s.countRequests(filter, 0, most)
}

// quiet sets a mark, observes for a while, and demands that no request was made.
func (s *script) quiet(args []string) error {
	if len(args) == 0 {
		return errUsage
	}
	period, err := time.ParseDuration(args[0])
	if err != nil {
		return errUsage
	}
	filter, err := s.parseFilter(args[1:])
	if err != nil {
		return err
	}
	if err := s.setMark(); err != nil {
		return err
	}
	time.Sleep(period) // Silence is no event that could be waited for.
	return s.countRequests(filter, 0, 0)
}

func (s *script) setMark() error {
	mark, err := s.sandbox.Mark()
	s.mark = &mark
	return err
}

func (s *script) countRequests(filter Filter, least, most int) error {
	if s.mark == nil {
		return errors.New("nothing to count from; say `requests mark` first")
	}
	requests, err := s.sandbox.Requests(*s.mark, filter)
	if err != nil || least <= len(requests) && len(requests) <= most {
		return err
	}
	var list strings.Builder
	for _, request := range requests {
		fmt.Fprintf(&list, "\n  %s", request)
	}
	return mismatch{fmt.Errorf("%s made %d requests, want %d to %d%s", filter.User, len(requests), least, most, &list)}
}

func (s *script) parseFilter(args []string) (Filter, error) {
	var filter Filter
	flags := newFlags()
	all, verbs := flags.Bool("all", false, ""), flags.String("verbs", "", "")
	flags.StringVar(&filter.Resource, "resource", "", "")
	flags.StringVar(&filter.Name, "name", "", "")
	flags.StringVar(&filter.User, "user", "holdfast", "")
	if flags.Parse(args) != nil || flags.NArg() > 0 {
		return Filter{}, errUsage
	}
	if !*all {
		filter.Namespace = s.namespace
	}
	if *verbs != "" {
		filter.Verbs = strings.Split(strings.ReplaceAll(*verbs, "writes", "create,update,patch,delete,deletecollection"), ",")
	}
	return filter, nil
}

// settle waits until the reconciler has written the journal and the Events of
// what went before. It is for the moment before a count or a silence.
func (s *script) settle(args []string) error {
	return Eventually(func() error { return s.quiet(append([]string{"1200ms"}, args...)) })
}

// impersonated demands that since the mark the reconciler has asked about each of the named objects, and only as the user.
func (s *script) impersonated(args []string) error {
	if len(args) < 3 || s.mark == nil {
		return errUsage
	}
	for _, name := range args[2:] {
		requests, err := s.sandbox.Requests(*s.mark, Filter{User: "holdfast", Namespace: args[1], Name: name})
		if err != nil || len(requests) == 0 {
			return cmp.Or(err, fmt.Errorf("there was no request about %s", name))
		}
		for _, request := range requests {
			if request.ImpersonatedUser.Username != args[0] {
				return fmt.Errorf("not as %s: %s", args[0], request)
			}
		}
	}
	return nil
}

package permit

import (
	"strings"
	"testing"
	"time"
)

func TestDecide(t *testing.T) {
	const office = "allow 0 9 * * mon-fri for 8h in Europe/Berlin\n"
	for _, test := range []struct{ now, windows, approval, approved, want string }{
		{now: "2030-03-29T08:00:00Z"},
		{now: "2030-03-29T08:00:00Z", windows: office},
		{now: "2030-03-29T07:59:59Z", windows: office, want: "opens at 2030-03-29T08:00:00Z"},
		// The clocks go forward over this weekend.
		{now: "2030-03-29T16:00:00Z", windows: office, want: "opens at 2030-04-01T07:00:00Z"},
		{now: "2030-12-24T10:00:00Z", windows: office + "# the freeze\ndeny 0 0 24 12 * for 60h", want: "opens at 2030-12-26T12:00:00Z"},
		{now: "2030-12-23T10:00:00Z", windows: "deny 0 0 24 12 * for 60h"},
		{now: "2030-01-01T00:00:00Z", windows: "deny * * * * * for 2m", want: "none opens within a year"},
		{now: "2030-01-01T00:00:00Z", windows: "allow 0 0 30 2 * for 1h", want: "none opens within a year"},
		{now: "2030-01-01T00:00:00Z", windows: "allow daily", want: "is not a window"},
		{now: "2030-01-01T00:00:00Z", windows: "allow 0 25 * * * for 1h", want: "correct the schedule"},
		{now: "2030-01-01T00:00:00Z", windows: "allow 0 0 * * * for 1h in Mars", want: "no such time zone"},
		{now: "2030-01-01T00:00:00Z", approval: "yes", want: "set it to manual"},
		{now: "2030-01-01T00:00:00Z", approval: Manual, approved: "ab11", want: "approved-revision=ab12)"},
		{now: "2030-01-01T00:00:00Z", approval: Manual, approved: "ab12"},
		{now: "2030-01-01T00:00:00Z", approval: Manual, approved: "ab12", windows: office, want: "approved-revision=ab1200)"},
		{now: "2030-01-01T00:00:00Z", approval: Manual, approved: "ab1200", windows: office},
	} {
		now, _ := time.Parse(time.RFC3339, test.now)
		refusal, err := Decide(map[string]string{Windows: test.windows, Approval: test.approval, ApprovedRevision: test.approved}, "ab12", "it", now)
		got := refusal.Message
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, test.want) || test.want == "" && got != "" {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

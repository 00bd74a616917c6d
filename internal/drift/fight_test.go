package drift_test

import (
	"testing"
	"time"

	"holdfast/internal/drift"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// rival undoes every heal after the delay. It returns the number of heals and the time of the last.
func rival(fight *drift.Fight, delay, lasts time.Duration) (heals int, last time.Time) {
	for now := start; now.Sub(start) < lasts; now = now.Add(max(delay, fight.Wait(now))) {
		fight.Healed(now)
		fight.Undisturbed(now)
		heals, last = heals+1, now
	}
	return heals, last
}

func TestFight(t *testing.T) {
	for name, c := range map[string]struct {
		delay, lasts time.Duration
		least, most  int
		contested    bool
	}{
		"as fast as it can":      {time.Millisecond, 15 * time.Second, 9, 30, true},
		"for an hour":            {time.Millisecond, time.Hour, 120, 150, true},
		"every second":           {time.Second, time.Minute, 9, 30, true},
		"a few quick edits":      {time.Millisecond, 5 * time.Millisecond, 5, 5, false},
		"now and then, for long": {20 * time.Second, time.Hour, 180, 180, false},
	} {
		var fight drift.Fight
		if heals, _ := rival(&fight, c.delay, c.lasts); heals < c.least || heals > c.most || fight.Contested() != c.contested {
			t.Errorf("%s: %d heals, contested %t; want %d to %d, %t", name, heals, fight.Contested(), c.least, c.most, c.contested)
		}
	}
}

func TestFightEndsAfterCalm(t *testing.T) {
	var fight drift.Fight
	_, last := rival(&fight, time.Millisecond, time.Hour)
	if left := fight.Undisturbed(last.Add(drift.Calm - time.Second)); left != time.Second || !fight.Contested() {
		t.Fatalf("a second early: %s left, contested %t", left, fight.Contested())
	}
	now := last.Add(drift.Calm)
	if left := fight.Undisturbed(now); left != 0 || fight.Contested() || fight.Wait(now) != 0 {
		t.Fatalf("after the calm: %s left, contested %t, wait %s", left, fight.Contested(), fight.Wait(now))
	}
	if fight.Healed(now); fight.Wait(now) != 0 {
		t.Errorf("the next heal waits %s", fight.Wait(now))
	}
}

package drift

import (
	"slices"
	"time"
)

const (
	fightHeals   = 8 // this many heals of one object...
	fightWindow  = time.Minute
	firstBackOff = 500 * time.Millisecond
	mostBackOff  = 30 * time.Second

	// Calm is how long a contested object must stay right for the fight to be over.
	Calm = 5 * time.Second
)

// Fight tracks how often one object is healed. The zero value is at peace.
type Fight struct {
	// Unhealed is the verdict of the last heal if that failed: see [Verdict.Credit].
	Unhealed Verdict

	heals   []time.Time
	backOff time.Duration
	last    time.Time
}

// Contested reports whether the object is healed again and again.
func (f *Fight) Contested() bool { return f.backOff > 0 }

// Wait returns how long the next heal has to wait.
func (f *Fight) Wait(now time.Time) time.Duration { return max(f.last.Add(f.backOff).Sub(now), 0) }

// Healed notes an attempt to heal.
func (f *Fight) Healed(now time.Time) {
	f.last = now
	if f.Contested() {
		f.backOff = min(2*f.backOff, mostBackOff)
		return
	}
	f.heals = append(slices.DeleteFunc(f.heals, func(at time.Time) bool { return now.Sub(at) > fightWindow }), now)
	if len(f.heals) >= fightHeals {
		f.backOff = firstBackOff
	}
}

// Undisturbed notes that the object is right. It ends a fight that has been
// calm for long enough, and otherwise returns how long that will take.
func (f *Fight) Undisturbed(now time.Time) time.Duration {
	if !f.Contested() {
		return 0
	}
	if left := f.last.Add(Calm).Sub(now); left > 0 {
		return left
	}
	*f = Fight{}
	return 0
}

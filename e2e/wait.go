package e2e

import (
	"errors"
	"fmt"
	"time"
)

// Patience is how long any one wait may last.
const Patience = 40 * time.Second

// hopeless marks an error that waiting cannot cure.
type hopeless struct{ error }

// Eventually calls check until it returns nil. When patience runs out, it
// returns the last error, which should therefore say what was seen.
func Eventually(check func() error) error { return poll(200*time.Millisecond, check) }

// poll is Eventually with a limit on how far the pause between tries grows.
func poll(longestPause time.Duration, check func() error) error {
	deadline := time.Now().Add(Patience)
	for pause := longestPause / 10; ; pause = min(pause*5/4, longestPause) {
		err := check()
		if err == nil || errors.As(err, new(hopeless)) {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %s: %w", Patience, err)
		}
		time.Sleep(pause)
	}
}

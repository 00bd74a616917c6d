package lease

import (
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
)

// Identity returns this process's name in leases. The name is kept in a locked
// file: whoever gets the lock knows that its last bearer is dead, and need not
// wait for the lease to run out. Without the file, a restart only waits longer.
func Identity(dir string) (identity string, unlock func()) {
	host, _ := os.Hostname() // only for people to read
	identity = host + "_" + rand.Text()
	_ = os.MkdirAll(dir, 0o700) // the next line tells
	file, err := os.OpenFile(filepath.Join(dir, "identity"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return identity, func() {}
	}
	unlock = func() { _ = file.Close() }
	if syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return identity, unlock
	}
	// The name of another host means that the folder was copied.
	kept, _ := io.ReadAll(io.LimitReader(file, 1024))
	if random, ours := strings.CutPrefix(string(kept), host+"_"); ours && randomText.MatchString(random) {
		return string(kept), unlock
	}
	if file.Truncate(0) == nil {
		_, _ = file.WriteAt([]byte(identity), 0) // as above
	}
	return identity, unlock
}

var randomText = regexp.MustCompile(`^[A-Z2-7]{26}$`)

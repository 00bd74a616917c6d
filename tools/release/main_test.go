package main

import (
	"errors"
	"os"
	"os/exec"
	"testing"
)

func TestArchivesMatchTheirChecksums(t *testing.T) {
	t.Chdir("../..")
	dir := t.TempDir()
	if err := errors.Join(os.Mkdir(dir+"/darwin-arm64", 0o777), os.WriteFile(dir+"/darwin-arm64/holdfast", []byte("#!/bin/sh\necho ran"), 0o600), dist(dir)); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("sh", "-ec", "$(command -v sha256sum || echo shasum -a 256) -c checksums.txt; tar -xzf holdfast-darwin-arm64.tar.gz; test -s LICENSE; ./holdfast")
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil || string(out) != "holdfast-darwin-arm64.tar.gz: OK\nran\n" {
		t.Errorf("%v: %s", err, out)
	}
}

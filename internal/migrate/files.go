package migrate

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"holdfast/internal/convert"
)

// WriteFiles makes all of a conversion's edits below dir, or none. Every file is written beside its place before any is replaced.
func WriteFiles(dir string, edits []convert.Edit) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }() // it was only a handle on the folder
	w := writing{root: root}
	for _, step := range []func(convert.Edit) error{w.stage, w.replace} {
		for _, edit := range edits {
			if err := step(edit); err != nil {
				return w.abort(fmt.Errorf("write %s: %w", edit.File, err))
			}
		}
	}
	return nil
}

// writing remembers how to take back each step.
type writing struct {
	root *os.Root
	undo []func() error
}

const stagedSuffix = ".holdfast-new"

func (w *writing) stage(edit convert.Edit) error {
	mode := fs.FileMode(0o644)
	if info, err := w.root.Lstat(edit.File); err == nil {
		if present, err := w.root.ReadFile(edit.File); err != nil || edit.Created || !bytes.Equal(present, edit.Before) {
			return errors.New("it is not the file that was read")
		}
		mode = info.Mode().Perm()
	}
	if err := w.makeFolder(filepath.Dir(edit.File)); err != nil {
		return err
	}
	staged, err := w.root.OpenFile(edit.File+stagedSuffix, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	w.undo = append(w.undo, func() error { return w.root.RemoveAll(edit.File + stagedSuffix) })
	_, err = staged.Write(edit.After)
	return errors.Join(err, staged.Chmod(mode), staged.Close())
}

func (w *writing) makeFolder(name string) error {
	if _, err := w.root.Stat(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	err := w.makeFolder(filepath.Dir(name))
	if err == nil {
		err = w.root.Mkdir(name, 0o755)
	}
	if err == nil {
		w.undo = append(w.undo, func() error { return w.root.Remove(name) })
	}
	return err
}

func (w *writing) replace(edit convert.Edit) error {
	if err := w.root.Rename(edit.File+stagedSuffix, edit.File); err != nil {
		return err
	}
	w.undo = append(w.undo, func() error {
		if edit.Created {
			return w.root.Remove(edit.File)
		}
		return w.root.WriteFile(edit.File, edit.Before, 0o644)
	})
	return nil
}

func (w *writing) abort(cause error) error {
	var failures error
	for _, undo := range slices.Backward(w.undo) {
		failures = errors.Join(failures, undo())
	}
	if failures != nil {
		return fmt.Errorf("%w; not all could be put back (%w), so restore the files from Git", cause, failures)
	}
	return fmt.Errorf("%w; nothing was changed, so put that right and run this again", cause)
}

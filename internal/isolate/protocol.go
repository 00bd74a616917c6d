// Package isolate runs renders in child processes, under limits on time and memory.
//
// A template cannot be cancelled, kustomize calls log.Fatal, and Go cannot
// recover from running out of memory. In a child, each of these fails one
// render and nothing else. The child holds no credentials: it asks its parent
// for every file and every lookup. Start at [Pool].
package isolate

import (
	"io/fs"
	"math"
	"reflect"
	"time"

	"github.com/fxamacker/cbor/v2"

	"holdfast/internal/image"
	"holdfast/internal/render"
)

// Command is the argument that makes the program a worker, by calling [Serve].
const Command = "render-worker"

// Messages are CBOR, which unlike JSON keeps 1000000 an integer or a float, as templates can tell.
var decoding, _ = cbor.DecOptions{
	DefaultMapType: reflect.TypeFor[map[string]any](), IntDec: cbor.IntDecConvertSignedOrFail, UTF8: cbor.UTF8DecodeInvalid,
	MaxNestedLevels: 1000, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32,
}.DecMode()

// order goes to the worker: a job, or the answer to its question.
type order struct {
	Kustomization *render.KustomizationSpec `cbor:",omitempty"`
	Release       *render.ReleaseSpec       `cbor:",omitempty"`
	Chart         *render.Chart             `cbor:",omitempty"`
	Message       *image.Message            `cbor:",omitempty"`
	MayLookUp     bool                      `cbor:",omitempty"`
	Memory        uint64                    `cbor:",omitempty"`

	Data    []byte         `cbor:",omitempty"`
	Infos   []info         `cbor:",omitempty"`
	Found   map[string]any `cbor:",omitempty"`
	Missing bool           `cbor:",omitempty"`
	Err     string         `cbor:",omitempty"`
}

// report comes from the worker: a question, or the end of its job.
type report struct {
	Question question `cbor:",omitempty"`
	About    []string `cbor:",omitempty"`

	Result   *render.Result   `cbor:",omitempty"`
	Rendered *render.Rendered `cbor:",omitempty"`
	Message  string           `cbor:",omitempty"`
	Err      string           `cbor:",omitempty"`
}

type question int

const (
	stat question = iota + 1
	list
	read
	lookUp
)

// info is what a render needs to know of a file. It is an fs.FileInfo.
type info struct {
	Base string
	Dir  bool
}

func (i info) Name() string       { return i.Base }
func (i info) IsDir() bool        { return i.Dir }
func (i info) Size() int64        { return 0 }
func (i info) ModTime() time.Time { return time.Time{} }
func (i info) Sys() any           { return nil }

func (i info) Mode() fs.FileMode {
	if i.Dir {
		return fs.ModeDir
	}
	return 0
}

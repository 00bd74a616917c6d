package source

import (
	"context"
	"io/fs"
	"time"

	"holdfast/internal/object"
)

const remotePatience = time.Minute

// Remotes keeps what one unit's kustomization files name by URL. The zero value has none.
type Remotes struct{ known, used map[object.Remote]*Snapshot }

// Mount returns files in which each remote is checked afresh when it is first opened. They serve one goroutine.
func (r *Remotes) Mount(ctx context.Context, f *Fetcher, files fs.FS) fs.FS {
	r.known, r.used = r.used, map[object.Remote]*Snapshot{}
	failed := map[object.Remote]error{}
	return openFunc(func(name string) (fs.File, error) {
		remote, within, isRemote := object.CutRemote(name)
		if !isRemote {
			return files.Open(name)
		}
		if r.used[remote] == nil && failed[remote] == nil {
			r.used[remote], failed[remote] = fetchRemote(ctx, f, remote, r.known[remote])
		}
		if failed[remote] != nil {
			return nil, failed[remote]
		}
		return r.used[remote].Open(within)
	})
}

type openFunc func(name string) (fs.File, error)

func (open openFunc) Open(name string) (fs.File, error) { return open(name) }

func fetchRemote(ctx context.Context, f *Fetcher, remote object.Remote, have *Snapshot) (*Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, remotePatience)
	defer cancel()
	if remote.Git {
		return Git{URL: remote.URL, AnyRef: &remote.Ref, NoIgnore: true, Submodules: true}.Fetch(ctx, f, have)
	}
	var access Access
	address, err := parseHTTP(remote.URL, &access)
	if err != nil {
		return nil, err
	}
	transport, err := f.transport(access, address)
	if err != nil {
		return nil, err
	}
	response, err := get(ctx, transport, address, "")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return f.build("", nil, func(content *builder) error { return content.add(object.RemoteFile, response.Body) })
}

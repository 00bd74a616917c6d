package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// bundles are where Debian, Red Hat and macOS keep their certificate authorities.
var bundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"}

func image(args []string) error {
	flags := flag.NewFlagSet("release image", flag.ExitOnError)
	push := flags.String("push", "", "push to this `reference`, with Docker's logins, instead of writing DIR/holdfast-image.tar")
	authorities := flags.String("authorities", "", "the `file` of certificate authorities to trust (default: this machine's)")
	if _ = flags.Parse(args); flags.NArg() < 2 { // it exits by itself
		return errors.New(usage)
	}
	for _, bundle := range bundles {
		if _, err := os.Stat(bundle); err == nil && *authorities == "" {
			*authorities = bundle
		}
	}
	if *authorities == "" {
		return errors.New("this machine has no bundle of certificate authorities; name one with AUTHORITIES=FILE")
	}
	var index v1.ImageIndex = empty.Index
	for _, arch := range flags.Args()[1:] {
		platform := v1.Platform{OS: "linux", Architecture: arch}
		built, err := imageOf(platform, filepath.Join(flags.Arg(0), "linux-"+arch, "holdfast"), *authorities)
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: built, Descriptor: v1.Descriptor{Platform: &platform}})
	}
	if *push == "" {
		return save(index, filepath.Join(flags.Arg(0), "holdfast-image.tar"))
	}
	reference, err := name.NewTag(*push, name.StrictValidation)
	if err != nil {
		return fmt.Errorf("IMAGE needs a registry, a repository and a tag: %w", err)
	}
	if err := remote.WriteIndex(reference, index, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return err
	}
	digest, err := index.Digest()
	fmt.Printf("%s@%s\n", reference, digest)
	return err
}

func imageOf(platform v1.Platform, binary, authorities string) (v1.Image, error) {
	packed, err := pack(
		entry{"etc/", "", 0o755}, entry{"etc/ssl/", "", 0o755}, entry{"etc/ssl/certs/", "", 0o755}, entry{bundles[0][1:], authorities, 0o644},
		entry{"tmp/", "", 0o1777}, entry{"holdfast", binary, 0o755})
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed)), nil }, tarball.WithMediaType(types.OCILayer))
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/holdfast"}, Cmd: []string{"run"}, User: "65532:65532", Env: []string{"HOME=/tmp"}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// save writes an OCI layout as one archive, which names the image localhost/holdfast:latest.
func save(index v1.ImageIndex, file string) error {
	dir, err := os.MkdirTemp("", "holdfast-image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	names := map[string]string{"org.opencontainers.image.ref.name": "latest", "io.containerd.image.name": "localhost/holdfast:latest"}
	if _, err := layout.Write(dir, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: index, Descriptor: v1.Descriptor{Annotations: names}})); err != nil {
		return err
	}
	out, err := os.Create(file)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(out)
	fmt.Println(file)
	return errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close(), out.Close())
}

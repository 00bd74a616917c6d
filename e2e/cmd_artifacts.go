package e2e

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"holdfast/internal/source"
)

// bucket uploads the files under DIR to the bucket "files" of the S3 server at $S3, which it starts if need be.
func (s *script) bucket(args []string) error {
	if len(args) != 1 {
		return errUsage
	}
	if s.s3 == nil {
		s.s3 = s3mem.New()
		server := httptest.NewServer(gofakes3.New(s.s3).Server())
		s.Defer(server.Close)
		s.Setenv("S3", server.Listener.Addr().String())
		if err := s.s3.CreateBucket("files"); err != nil {
			return err
		}
	}
	files := os.DirFS(s.MkAbs(args[0]))
	return fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(files, name)
		if err == nil {
			headers := map[string]string{"Last-Modified": time.Now().UTC().Format(http.TimeFormat)}
			_, err = s.s3.PutObject("files", name, headers, bytes.NewReader(data), int64(len(data)), nil)
		}
		return err
	})
}

// tlsFront serves $HOST with TLS at $TLSHOST, and has the scenario's own reconciler trust that from its next start.
func (s *script) tlsFront(args []string) error {
	if len(args) != 0 {
		return errUsage
	} else if !s.alone {
		return errors.New("only a scenario that runs alone has a reconciler of its own")
	}
	server := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.host.Addr}))
	s.Defer(server.Close)
	s.Setenv("TLSHOST", server.Listener.Addr().String())
	roots := filepath.Join(s.work, ".home", "roots.pem")
	s.reconciler.env = append(s.reconciler.env, "SSL_CERT_FILE="+roots)
	return writeFile(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

// offer plays the controller of an ExternalArtifact: it packs DIR, serves that
// at $HOST, and writes the status, with the true digest unless one is given.
func (s *script) offer(args []string) error {
	if len(args) != 3 && len(args) != 4 {
		return errUsage
	}
	var archive bytes.Buffer
	if err := source.WriteArtifact(&archive, os.DirFS(s.MkAbs(args[1]))); err != nil {
		return err
	}
	name := args[0] + "-" + args[2] + ".tar.gz"
	if err := writeFile(filepath.Join(s.work, "www", name), archive.Bytes()); err != nil {
		return err
	}
	digest, _ := optional(args[3:], fmt.Sprintf("sha256:%x", sha256.Sum256(archive.Bytes())))
	patch, _ := json.Marshal(map[string]any{"status": map[string]any{"artifact": map[string]any{ // it always encodes
		"url": "http://" + s.host.Addr + "/" + name, "path": name, "revision": args[2], "digest": digest, "lastUpdateTime": metav1.Now(),
	}}})
	objects, err := s.sandbox.objects(Ref{s.namespace, "externalartifacts", args[0]})
	if err == nil {
		_, err = objects.Patch(s.ctx, args[0], types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "third-party"}, "status")
	}
	return err
}

// download saves a source's artifact as a consumer would. It waits until both
// status.artifact.url and any status.url give the digest and the size of the status.
// Given a URL, it saves that.
func (s *script) download(args []string) error {
	if len(args) == 2 && strings.HasPrefix(args[0], "http://") {
		data, err := fetchURL(args[0])
		return cmp.Or(err, writeFile(s.MkAbs(args[1]), data))
	}
	ref, rest, err := s.cutRef(args)
	if err != nil || len(rest) != 1 {
		return errUsage
	}
	return Eventually(func() error {
		object, err := s.sandbox.Get(s.ctx, ref)
		if err != nil {
			return err
		}
		artifact, _, _ := unstructured.NestedMap(object.Object, "status", "artifact")
		addresses := []string{fmt.Sprint(artifact["url"])}
		if latest, _, _ := unstructured.NestedString(object.Object, "status", "url"); latest != "" {
			addresses = append(addresses, latest)
		}
		var data []byte
		for _, address := range addresses {
			if data, err = fetchURL(address); err != nil {
				return err
			}
			if digest := fmt.Sprintf("sha256:%x", sha256.Sum256(data)); digest != artifact["digest"] || int64(len(data)) != artifact["size"] {
				return fmt.Errorf("%s gives %d bytes of %s, but the status says %v", address, len(data), digest, artifact)
			}
		}
		return writeFile(s.MkAbs(rest[0]), data)
	})
}

func fetchURL(address string) ([]byte, error) {
	response, err := (&http.Client{Timeout: Patience}).Get(address)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s", address, response.Status)
	}
	return io.ReadAll(response.Body)
}

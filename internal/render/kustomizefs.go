package render

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"holdfast/internal/object"
)

// kustomizeFS shows a tree to kustomize, read-only. It checks each file on the
// way, so that an error names the file and line and kustomize parses nothing unbounded.
type kustomizeFS struct {
	*build
	rootName string
	root     kustomization

	// roles says how the kustomization files read so far use each path.
	roles    map[string]role
	declared map[string][]declaration
	quoting  quoting
	envFiles map[string]bool

	alone, ownSchema bool
}

type declaration struct {
	id   object.ID
	line int
}

func newKustomizeFS(b *build, rootName string, root kustomization) *kustomizeFS {
	return &kustomizeFS{build: b, rootName: rootName, root: root, roles: map[string]role{}, declared: map[string][]declaration{}, quoting: quoting{}, envFiles: map[string]bool{}}
}

func (k *kustomizeFS) ReadFile(name string) ([]byte, error) {
	name = clean(name)
	data, err := k.read(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errOwnSchema) {
		return nil, k.tree.fail(err)
	}
	return data, err
}

func (k *kustomizeFS) read(name string) ([]byte, error) {
	if name == k.rootName {
		return k.admit(name, k.root)
	}
	if _, isData := k.roles[name]; !isData && slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(name)) {
		nested, err := readKustomization(k.tree, name)
		if err == nil {
			err = k.mountRemotes(&nested, name)
		}
		if err != nil {
			return nil, err
		}
		return k.admit(name, nested)
	}
	data, err := k.tree.read(name)
	if err != nil || k.roles[name] == asData {
		return data, err
	}
	if k.roles[name] == asSecretData {
		plain, err := k.decrypter.data(name, data)
		// Kustomize would print the line, byte by byte.
		if k.secrets.Add(string(plain)); err == nil && k.envFiles[name] && !utf8.Valid(plain) {
			return nil, fmt.Errorf("%s is not UTF-8; save it so", name)
		}
		return plain, err
	}
	if data, err = k.decrypter.manifests(name, data); err != nil {
		return nil, err
	}
	if k.quoting.note(name, data); k.roles[name] == asYAML {
		_, err = object.Documents(name, data)
	} else {
		err = k.index(name, data)
	}
	if err != nil {
		return nil, err
	}
	return object.UTF8(data)
}

// admit checks a kustomization and learns the roles of the files that it names.
func (k *kustomizeFS) admit(name string, content kustomization) ([]byte, error) {
	if len(content.OpenAPI) > 0 && !k.alone {
		k.ownSchema = true
		return nil, errOwnSchema
	}
	if err := content.checkResources(k.tree, name); err != nil {
		return nil, err
	}
	k.roles[clean(path.Join(path.Dir(name), content.OpenAPI["path"]))] = asYAML
	for _, reference := range content.references() {
		_, target := reference.split()
		target = clean(path.Join(path.Dir(name), target))
		k.roles[target], k.envFiles[target] = reference.role, k.envFiles[target] || reference.role == asSecretData && !reference.keyed
	}
	for _, patch := range content.Patches {
		k.quoting.note(name, []byte(patch.Patch))
	}
	for _, generator := range content.SecretGenerator {
		for _, literal := range generator.LiteralSources {
			k.secrets.Add(literal, literal[strings.Index(literal, "=")+1:])
		}
	}
	// Encoding drops an empty list, and kustomize refuses a file with nothing in it.
	resources := append([]string{}, content.Resources...)
	return json.Marshal(struct {
		kustomization
		Resources []string `json:"resources"`
	}{content, resources})
}

func (k *kustomizeFS) index(name string, data []byte) error {
	file, err := object.Decode(name, data, object.Kustomize)
	if err != nil {
		return err
	}
	if len(file.Foreign) > 0 {
		return notAnObject(file.Foreign[0])
	}
	for _, manifest := range file.Manifests {
		k.secrets.AddObject(manifest.Object)
		k.declared[name] = append(k.declared[name], declaration{manifest.ID(), manifest.Origin.Line})
	}
	return errors.Join(checkNames(file.Manifests), refuseURLs(file.Manifests))
}

// refuseURLs keeps the configuration of a built-in plugin from having kustomize fetch a file by itself.
func refuseURLs(manifests []object.Manifest) error {
	for _, manifest := range manifests {
		if manifest.GetAPIVersion() != konfig.BuiltinPluginApiVersion {
			continue
		}
		var texts object.Secrets
		for _, field := range []string{"path", "paths", "files", "envs", "targetFilePath"} {
			texts.AddLeaves(manifest.Object.Object[field])
		}
		for _, replacement := range object.Maps(manifest.Object.Object, "replacements") {
			texts.AddLeaves(replacement["path"])
		}
		if slices.ContainsFunc(texts.Values(), func(text string) bool { return !strings.Contains(text, "\n") && strings.Contains(text, "://") }) {
			return manifest.Fault(errors.New("a plugin may not read a URL; copy the file into the repository"))
		}
	}
	return nil
}

func (k *kustomizeFS) IsDir(name string) bool { return k.tree.isDir(clean(name)) }

func (k *kustomizeFS) Exists(name string) bool {
	exists, _ := k.tree.stat(clean(name))
	return exists || clean(name) == k.rootName
}

func (k *kustomizeFS) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	name = path.Clean("/" + name)
	switch {
	case k.IsDir(name):
		return filesys.ConfirmedDir(name), "", nil
	case k.Exists(name):
		return filesys.ConfirmedDir(path.Dir(name)), path.Base(name), nil
	}
	return "", "", &fs.PathError{Op: "find", Path: clean(name), Err: fs.ErrNotExist}
}

// A build needs none of the rest.

func (*kustomizeFS) Create(string) (filesys.File, error)  { return nil, errors.ErrUnsupported }
func (*kustomizeFS) Open(string) (filesys.File, error)    { return nil, errors.ErrUnsupported }
func (*kustomizeFS) ReadDir(string) ([]string, error)     { return nil, errors.ErrUnsupported }
func (*kustomizeFS) Glob(string) ([]string, error)        { return nil, errors.ErrUnsupported }
func (*kustomizeFS) Mkdir(string) error                   { return errors.ErrUnsupported }
func (*kustomizeFS) MkdirAll(string) error                { return errors.ErrUnsupported }
func (*kustomizeFS) RemoveAll(string) error               { return errors.ErrUnsupported }
func (*kustomizeFS) WriteFile(string, []byte) error       { return errors.ErrUnsupported }
func (*kustomizeFS) Walk(string, filepath.WalkFunc) error { return errors.ErrUnsupported }

package record

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast/internal/object"
)

// A record is gzipped JSON, cut into chunks that fit a Secret. The head Secret
// holds the first chunk and names the others, which are named after their
// content and written before it. So a crash leaves the old record or the new one.
const (
	// Label marks the Secrets of records. Its value is "head" or "chunk".
	Label  = "holdfast.dev/record"
	format = 1

	shardLabel       = "holdfast.dev/shard"
	formatAnnotation = "holdfast.dev/format"
	unitAnnotation   = "holdfast.dev/unit"
	chunksAnnotation = "holdfast.dev/chunks"
	dataKey          = "record"
	chunkSize        = 900 << 10
)

var errNewerFormat = errors.New("it was written by a newer Holdfast; run that version")

type document struct {
	Unit object.ID `json:"unit"`
	// Cluster names the kubeconfig that leads to the objects, or is "" if they are in this cluster.
	Cluster string `json:"cluster,omitempty"`
	Header
	Entries []Entry `json:"entries"`
}

// HeadOf returns the unit, as [object.ID.String] gives it, and the shard whose record starts at a Secret. The unit is "" for any other Secret.
func HeadOf(secret metav1.Object) (unit, shard string) {
	if secret.GetLabels()[Label] != "head" {
		return "", ""
	}
	return secret.GetAnnotations()[unitAnnotation], secret.GetLabels()[shardLabel]
}

// headName differs between shards, so that a unit which moves has two records for a moment, and not one with two writers.
func (s *Store) headName(unit object.ID) string {
	return fmt.Sprintf("holdfast.record.%.10x", sha256.Sum256([]byte(strings.TrimSpace(unit.Inventory()+" "+s.shard))))
}

var compressors = sync.Pool{New: func() any {
	writer, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
	return writer
}}

// encode returns the Secrets for a record's JSON, in the order to write them.
func (s *Store) encode(unit object.ID, text []byte) ([]*corev1.Secret, error) {
	var packed bytes.Buffer
	writer := compressors.Get().(*gzip.Writer)
	defer compressors.Put(writer)
	writer.Reset(&packed)
	if _, err := writer.Write(text); err != nil {
		return nil, err
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	secret := func(name, role string, data []byte) *corev1.Secret {
		labels := map[string]string{Label: role}
		if s.shard != "" {
			labels[shardLabel] = s.shard
		}
		return &corev1.Secret{Type: Label, Data: map[string][]byte{dataKey: data}, ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: labels,
			Annotations: map[string]string{formatAnnotation: strconv.Itoa(format), unitAnnotation: unit.String()},
		}}
	}
	chunks := slices.Collect(slices.Chunk(packed.Bytes(), chunkSize))
	var secrets []*corev1.Secret
	var names []string
	for _, chunk := range chunks[1:] {
		name := fmt.Sprintf("%s.%.8x", s.headName(unit), sha256.Sum256(chunk))
		secrets, names = append(secrets, secret(name, "chunk", chunk)), append(names, name)
	}
	head := secret(s.headName(unit), "head", chunks[0])
	if len(names) > 0 {
		head.Annotations[chunksAnnotation] = strings.Join(names, " ")
	}
	return append(secrets, head), nil
}

// decode returns the JSON of the record that starts at head.
func decode(head *corev1.Secret, all map[string]*corev1.Secret) ([]byte, error) {
	if version, _ := strconv.Atoi(head.Annotations[formatAnnotation]); version > format {
		return nil, errNewerFormat
	}
	parts := []io.Reader{bytes.NewReader(head.Data[dataKey])}
	for name := range strings.FieldsSeq(head.Annotations[chunksAnnotation]) {
		if all[name] == nil {
			return nil, fmt.Errorf("its chunk %s is missing", name)
		}
		parts = append(parts, bytes.NewReader(all[name].Data[dataKey]))
	}
	reader, err := gzip.NewReader(io.MultiReader(parts...))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}

func parse(head *corev1.Secret, all map[string]*corev1.Secret) (doc document, digest string, err error) {
	text, err := decode(head, all)
	if err == nil {
		err = json.Unmarshal(text, &doc)
	}
	return doc, object.Digest(text), err
}

package source

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"sync"

	"go.yaml.in/yaml/v3"
)

// An index can be tens of megabytes, of which a cluster wants a few charts. So
// one scan notes where each chart's versions lie, and only those of a wanted
// chart are parsed, one at a time. An index that is not laid out as Helm writes
// it is parsed whole.

// largestOddIndex bounds an index that has to be parsed whole.
const largestOddIndex = 16 << 20

// largestOutline has room for the names of some 50,000 charts.
const largestOutline = 2 << 20

const byteOrderMark = "\uFEFF"

var exactVersion = regexp.MustCompile(`^v?\d+\.\d+\.\d+([-+][\w.+-]+)?$`)

// chartVersion is the little that is kept of an entry.
type chartVersion struct {
	Version string   `yaml:"version"`
	Digest  string   `yaml:"digest"`
	URLs    []string `yaml:"urls"`
}

// index is the content of a Helm repository.
type index struct {
	text *io.SectionReader

	mu       sync.Mutex
	sections map[string][]span
	parsed   map[string][]chartVersion
}

// span is the place of one version in the text.
type span struct{ offset, size int64 }

var errOddIndex = errors.New("the index is not laid out as Helm writes it")

func readIndex(text *io.SectionReader) (*index, error) {
	x := &index{text: text, sections: map[string][]span{}, parsed: map[string][]chartVersion{}}
	reader := bufio.NewReaderSize(io.NewSectionReader(text, 0, text.Size()), 64<<10)
	scan := x.scanYAML
	if start, _ := reader.Peek(len(byteOrderMark)); string(start) == byteOrderMark {
		_, _ = reader.Discard(len(start)) // it is in the buffer
		x.text = io.NewSectionReader(text, int64(len(start)), text.Size()-int64(len(start)))
	}
	if start, _ := reader.Peek(64); bytes.HasPrefix(bytes.TrimSpace(start), []byte("{")) {
		scan = x.scanJSON
	}
	if scan(reader) != nil {
		x.sections = nil
		return x, x.parseWhole()
	}
	return x, nil
}

var chartKey = regexp.MustCompile(`^ +["']?([\w.+/@-]+)["']?:\s*(\[\]\s*)?$`)

// scanYAML goes by indentation alone. It also keeps an outline, which is the text
// with a stub for each chart's versions, for a real parser to confirm.
func (x *index) scanYAML(reader *bufio.Reader) error {
	var offset int64
	var chart string
	var outline []byte
	var inside bool
	keyIndent, itemIndent := 0, 0
	for len(outline) < largestOutline {
		line, size, err := readLine(reader)
		if size == 0 && errors.Is(err, io.EOF) {
			return x.confirm(outline)
		} else if size == 0 {
			return err
		}
		content := bytes.TrimLeft(line, " ")
		indent, isItem := len(line)-len(content), bytes.HasPrefix(content, []byte("- "))
		isBlank := len(bytes.Trim(content, " \t\r\n")) == 0 || content[0] == '#'
		switch spans := x.sections[chart]; {
		case itemIndent > 0 && (isBlank || indent > itemIndent):
			spans[len(spans)-1].size += size
		case size > int64(len(line)) && !isItem:
			return errOddIndex
		case isBlank:
			outline = append(outline, line...)
		case indent == 0 || !inside:
			inside, itemIndent = string(bytes.TrimRight(line, " \r\n")) == "entries:", 0
			if inside && keyIndent > 0 {
				return errOddIndex // a second document
			}
			outline = append(outline, line...)
		case keyIndent == 0 || indent == keyIndent && !isItem:
			key := chartKey.FindSubmatch(line)
			if key == nil {
				return errOddIndex
			}
			chart, keyIndent, itemIndent = string(key[1]), indent, 0
			outline = append(outline, line...)
		case isItem && (itemIndent == 0 || indent == itemIndent):
			if itemIndent == 0 {
				outline = append(append(outline, line[:indent]...), "- {}\n"...)
			}
			x.sections[chart], itemIndent = append(spans, span{offset, size}), indent
		default:
			return errOddIndex
		}
		offset += size
	}
	return errOddIndex
}

// confirm checks that the outline is an index of just the charts that the scan found.
func (x *index) confirm(outline []byte) error {
	charts, err := decodeIndex(bytes.NewReader(outline))
	maps.DeleteFunc(charts, func(_ string, stubs []chartVersion) bool { return len(stubs) == 0 })
	if err != nil || !maps.EqualFunc(charts, x.sections, func(stubs []chartVersion, _ []span) bool { return len(stubs) == 1 }) {
		return errOddIndex
	}
	return nil
}

// readLine returns the start of the next line, and its whole size.
func readLine(reader *bufio.Reader) (start []byte, size int64, err error) {
	start, err = reader.ReadSlice('\n')
	size = int64(len(start))
	if errors.Is(err, bufio.ErrBufferFull) {
		start = bytes.Clone(start)
	}
	for errors.Is(err, bufio.ErrBufferFull) {
		var rest []byte
		rest, err = reader.ReadSlice('\n')
		size += int64(len(rest))
	}
	return start, size, err
}

func (x *index) scanJSON(reader *bufio.Reader) error {
	decoder := json.NewDecoder(reader)
	var raw json.RawMessage
	// members calls each for every member of the next object or array.
	members := func(each func(key string) error) error {
		opening, err := decoder.Token()
		if _, isContainer := opening.(json.Delim); !isContainer {
			return errOddIndex
		}
		for err == nil && decoder.More() {
			var key json.Token = ""
			if opening == json.Delim('{') {
				key, err = decoder.Token()
			}
			if name, _ := key.(string); err == nil {
				err = each(name)
			}
		}
		if err == nil {
			_, err = decoder.Token()
		}
		return err
	}
	hasVersion := false
	err := members(func(key string) error {
		if hasVersion = hasVersion || key == "apiVersion"; key != "entries" {
			return decoder.Decode(&raw)
		}
		return members(func(chart string) error {
			return members(func(string) error {
				err := decoder.Decode(&raw)
				x.sections[chart] = append(x.sections[chart], span{decoder.InputOffset() - int64(len(raw)), int64(len(raw))})
				return err
			})
		})
	})
	if !hasVersion {
		return errOddIndex
	}
	return err
}

func (x *index) parseWhole() error {
	if x.text.Size() > largestOddIndex {
		return fmt.Errorf("%w, and then is %w of %d MiB; write it with helm repo index", errOddIndex, errLimit, largestOddIndex>>20)
	}
	charts, err := decodeIndex(io.NewSectionReader(x.text, 0, x.text.Size()))
	if err == nil {
		x.sections, x.parsed = nil, charts
	}
	return err
}

func decodeIndex(text io.Reader) (map[string][]chartVersion, error) {
	var whole struct {
		APIVersion string                    `yaml:"apiVersion"`
		Entries    map[string][]chartVersion `yaml:"entries"`
	}
	if yaml.NewDecoder(text).Decode(&whole) != nil || whole.APIVersion == "" {
		return nil, errors.New("index.yaml is not the index of a Helm repository; check spec.url")
	}
	return whole.Entries, nil
}

// versions returns the entries of one chart.
func (x *index) versions(chart string) ([]chartVersion, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.parsed[chart] != nil || x.sections[chart] == nil {
		return x.parsed[chart], nil
	}
	for _, at := range x.sections[chart] {
		entry, err := x.parse(at)
		if err != nil {
			// It may use an anchor of another entry.
			delete(x.parsed, chart)
			err := x.parseWhole()
			return x.parsed[chart], err
		}
		x.parsed[chart] = append(x.parsed[chart], entry)
	}
	return x.parsed[chart], nil
}

func (x *index) parse(at span) (entry chartVersion, err error) {
	if at.size > largestOddIndex {
		return entry, errOddIndex
	}
	text := make([]byte, at.size)
	if _, err := x.text.ReadAt(text, at.offset); err != nil {
		return entry, err
	}
	if text[0] == '{' {
		err = json.Unmarshal(text, &entry)
		return entry, err
	}
	var list []chartVersion
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	// A second entry or document hides behind a line break that the scan does not know.
	if decoder.Decode(&list) != nil || len(list) != 1 || !errors.Is(decoder.Decode(new(yaml.Node)), io.EOF) {
		return entry, errOddIndex
	}
	return list[0], nil
}

// findChart picks from the snapshot of a Helm repository.
func (s *Snapshot) findChart(chart, wanted string) (chartVersion, error) {
	x, err := s.index()
	if err != nil {
		return chartVersion{}, err
	}
	entries, err := x.versions(chart)
	if err != nil {
		return chartVersion{}, err
	}
	var versions []string
	for _, entry := range entries {
		if len(entry.URLs) > 0 {
			versions = append(versions, entry.Version)
		}
	}
	if versions == nil {
		return chartVersion{}, fmt.Errorf("the repository has no chart %s; correct the name", chart)
	}
	// Asked for by name, a version need not be a semantic one.
	picked := wanted
	if wanted == "" || !slices.Contains(versions, wanted) {
		if picked, err = newest(versions, wanted, ""); err != nil {
			return chartVersion{}, fmt.Errorf("chart %s: %w", chart, err)
		}
	}
	return entries[slices.IndexFunc(entries, func(entry chartVersion) bool { return entry.Version == picked && len(entry.URLs) > 0 })], nil
}

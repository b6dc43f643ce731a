package batch

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/files"
	"github.com/agentstep/agentstep/internal/plaintext"
)

// Item is one run of a batch.
type Item struct {
	// Name is a path inside the folder, or a line's number.
	Name string
	// key depends on the content alone, so an item that is renamed or moved does not run again.
	key   string
	input string
	file  *files.LocalFile
	err   error
}

// NewItem returns an item for an input.
func NewItem(name, input string) Item { return Item{Name: name, input: input} }

// Input returns an item's JSON, or why it has none.
func (i Item) Input() (string, error) { return i.input, i.err }

// Slot is where each file of a folder goes in the flow's input. With no Key, a file is the input.
type Slot struct {
	Key string `json:"key"`
	// AsFile puts the file's id there, and not its text.
	AsFile bool `json:"asFile"`
}

func (b *Batch) readItems() (items []Item, err error) {
	if b.Items != nil {
		items = b.Items
	} else if info, statErr := os.Stat(b.Source); statErr == nil && info.IsDir() {
		items, err = b.folder()
	} else {
		items, err = Lines(b.Source, "a folder, or a file with one JSON input on each line")
	}
	if err == nil && items == nil {
		err = fmt.Errorf("%s has nothing to run", b.Source)
	}
	seen := map[[sha256.Size]byte]int{}
	for i, item := range items {
		sum := sha256.Sum256([]byte(item.input))
		if item.file != nil {
			copy(sum[:], item.file.Sum)
		}
		seen[sum]++
		items[i].key = fmt.Sprintf("%x-%d", sum[:16], seen[sum])
	}
	return items, err
}

// isClutter picks out what systems and editors leave in folders.
func isClutter(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "~$") || slices.Contains([]string{"thumbs.db", "desktop.ini", "__macosx"}, strings.ToLower(name))
}

func (b *Batch) folder() (items []Item, err error) {
	out, _ := filepath.Abs(b.Out)
	own := []string{out, out + ledgerSuffix, EarlierFile(out)}
	err = fs.WalkDir(os.DirFS(b.Source), ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(b.Source, name)
		switch absolute, _ := filepath.Abs(path); {
		case err != nil:
			return fmt.Errorf("%s: %w", b.Source, err)
		case name != "." && isClutter(entry.Name()) && entry.IsDir():
			return fs.SkipDir
		case entry.IsDir() || isClutter(entry.Name()) || slices.Contains(own, absolute):
		default:
			item := Item{Name: strings.ToValidUTF8(name, "\uFFFD")}
			item.input, item.file, item.err = b.Slot.load(path)
			items = append(items, item)
		}
		return nil
	})
	return items, err
}

func (s Slot) load(path string) (string, *files.LocalFile, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return "", nil, cmp.Or(err, fmt.Errorf("%s is not a plain file", path))
	}
	if s.AsFile {
		file, err := files.Identify(path)
		return "", &file, err
	}
	if s.Key == "" {
		document, err := files.Read(path, files.JSON)
		if err != nil || document.JSON == "" {
			return "", nil, fmt.Errorf("%w; to pass a file as text, name its key with --as", cmp.Or(err, errors.New("the file is empty")))
		}
		return document.JSON, nil, nil
	}
	text, err := readText(path)
	if err != nil || bytes.HasPrefix(text, []byte("%PDF-")) {
		return "", nil, fmt.Errorf(`%w; the flow reads input.%s as text, and needs documents: [{file: "{{input.%[2]s}}"}] to read a PDF or an image`, cmp.Or(err, errors.New("not text")), s.Key)
	}
	return new(exactjson.Object).AddText(s.Key, string(text)).String(), nil, nil
}

func readText(path string) ([]byte, error) {
	file, err := os.Open(filepath.Clean(path))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return plaintext.Read(file)
}

// Lines returns an item for each line of a JSON Lines file that is not blank. expected tells
// someone who gave another kind of file what to give.
func Lines(path, expected string) (items []Item, err error) {
	file, err := os.Open(filepath.Clean(path))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(plaintext.Decode(file))
	if err != nil {
		return nil, err
	}
	for i, line := range lineBreak.Split(string(text), -1) {
		if strings.TrimSpace(line) != "" {
			item := Item{Name: fmt.Sprint("line ", i+1)}
			item.input, item.err = exactjson.Clean(line)
			items = append(items, item)
		}
	}
	switch whole, err := exactjson.Clean(text); {
	case err == nil && (exactjson.IsArray(whole) || len(items) > 1):
		return nil, fmt.Errorf("%s is one JSON value; expected %s", path, expected)
	case items != nil && !slices.ContainsFunc(items, func(item Item) bool { return item.err == nil }):
		return nil, fmt.Errorf("%s: expected %s; its %s is %w", path, expected, items[0].Name, items[0].err)
	}
	return items, nil
}

var lineBreak = regexp.MustCompile(`\r\n?|\n`)

package batch

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/files"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/plaintext"
)

// Item is one run of a batch.
type Item struct {
	// Name is a path inside the folder, or a line's number.
	Name string
	// load returns the item's input, or its file.
	load func() (input string, file *files.LocalFile, err error)
	// identity tells it from other items with the same content.
	identity string
}

// Slot is where each file of a folder goes in the flow's input. With no Key, a file is the input.
type Slot struct {
	Key string
	// AsFile puts the file's id there, and not its text.
	AsFile bool
}

// isClutter picks out what systems and editors leave in folders.
func isClutter(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "~$") || slices.Contains([]string{"thumbs.db", "desktop.ini", "__macosx"}, strings.ToLower(name))
}

// Folder returns an item for each file in a folder and below it, but for those of the batch itself.
func Folder(dir, out string, slot Slot) (items []Item, err error) {
	own, _ := filepath.Abs(out)
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(dir, name)
		switch absolute, _ := filepath.Abs(path); {
		case err != nil:
			return fmt.Errorf("%s: %w", dir, err)
		case name != "." && isClutter(entry.Name()) && entry.IsDir():
			return fs.SkipDir
		case entry.IsDir() || isClutter(entry.Name()) || absolute == own || absolute == own+ledgerSuffix:
		default:
			items = append(items, Item{Name: strings.ToValidUTF8(name, "\uFFFD"), identity: name, load: func() (string, *files.LocalFile, error) { return slot.load(path) }})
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
	file, err := os.Open(filepath.Clean(path))
	if err != nil {
		return "", nil, err
	}
	defer file.Close()
	text, err := plaintext.Read(file)
	if err != nil || bytes.HasPrefix(text, []byte("%PDF-")) {
		return "", nil, fmt.Errorf(`%w; the flow reads input.%s as text, and needs documents: [{file: "{{input.%[2]s}}"}] to read a PDF or an image`, cmp.Or(err, errors.New("not text")), s.Key)
	}
	return new(exactjson.Object).AddText(s.Key, string(text)).String(), nil, nil
}

// Lines returns an item for each line of a JSON Lines file that is not blank.
func Lines(path string) (items []Item, err error) {
	file, err := os.Open(filepath.Clean(path))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	lines, seen := bufio.NewScanner(plaintext.Decode(file)), map[string]int{}
	lines.Buffer(nil, limits.Value)
	for number := 1; lines.Scan(); number++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		input, err := exactjson.Clean(lines.Bytes())
		if err != nil && items == nil {
			return nil, fmt.Errorf("%s:%d: %w; expected a folder, or a file with one JSON input on each line", path, number, err)
		}
		// By content, so that adding a line does not make those after it run again.
		seen[input]++
		items = append(items, Item{
			Name: "line " + strconv.Itoa(number), identity: strconv.Itoa(seen[input]),
			load: func() (string, *files.LocalFile, error) { return input, nil, err },
		})
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return nil, fmt.Errorf("%s: a line is longer than the limit of %d MiB", path, limits.Value>>20)
	}
	return items, lines.Err()
}

package module

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// RecordFile lies in the module's folder, so that the two are replaced, moved and deleted together.
const RecordFile = "kedge-module.lock"

// Record says where a folder came from, and what it held.
type Record struct {
	Origin string `json:"origin"`
	// Revision is a commit, or the version of Kedge whose library had it.
	Revision string `json:"revision"`
	// Hash covers Files, which has the kind and the hash of each.
	Hash  string            `json:"hash"`
	Files map[string]string `json:"files"`
}

func hashOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

func (f file) entry() string { return string(f.kind) + " " + hashOf(f.data) }

func (r Record) filesHash() string {
	encoded, _ := json.Marshal(r.Files) // a map of texts, in the order of its keys
	return hashOf(encoded)
}

func (files folder) record(origin, revision string) Record {
	r := Record{Origin: origin, Revision: revision, Files: map[string]string{}}
	for name, f := range files {
		r.Files[name] = f.entry()
	}
	r.Hash = r.filesHash()
	return r
}

// readRecord returns nil for a folder that has none, and so is the fleet's own.
func readRecord(tree fs.FS) (*Record, error) {
	info, err := fs.Lstat(tree, RecordFile)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular() || info.Size() > MaxBytes:
		return nil, fmt.Errorf("%s is not a file of at most %d MiB", RecordFile, MaxBytes>>20)
	}
	stored, err := tree.Open(RecordFile)
	if err != nil {
		return nil, err
	}
	defer stored.Close()
	var r Record
	data, err := io.ReadAll(transform.NewReader(stored, unicode.BOMOverride(transform.Nop)))
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if err == nil && (r.Origin == "" || r.Hash != r.filesHash()) {
		err = errors.New("it has no origin, or its hash is not that of its list of files")
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged, so take it from git again: %w", RecordFile, err)
	}
	return &r, nil
}

// compare lists how a folder differs from the record. It takes the conversion of line ends back in
// files, and lists those apart: git does that to a checkout, and it is nobody's work.
func (r *Record) compare(files folder) (edits, converted []string) {
	for _, name := range names(r.Files, files) {
		recorded, f := r.Files[name], files[name]
		switch {
		case recorded == "":
			edits = append(edits, name+" is new")
		case f.kind == "":
			edits = append(edits, name+" is gone")
		case recorded == f.entry():
		case recorded == f.withLineEnds("\n").entry():
			files[name], converted = f.withLineEnds("\n"), append(converted, name)
		case recorded == f.withLineEnds("\r\n").entry():
			files[name], converted = f.withLineEnds("\r\n"), append(converted, name)
		case recorded == (file{regular, f.data}).entry(), recorded == (file{executable, f.data}).entry():
			edits = append(edits, name+" has another mode")
		default:
			edits = append(edits, name+" has changed")
		}
	}
	return edits, converted
}

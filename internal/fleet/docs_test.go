package fleet_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"kedge/internal/fleet"
	"kedge/internal/fleet/yamldoc"
)

var yamlBlock = regexp.MustCompile("(?ms)^ *```ya?ml\n(.*?)^ *```")

var (
	documentType = regexp.MustCompile(`(?m)^ *type: [A-Z]`)
	// modulePath is the first line of an example that belongs in a module's folder.
	modulePath = regexp.MustCompile(`^# (modules/\S+\.yaml)\n`)
)

// withModules adds the standard library to a fleet, and the modules that the manual defines.
func withModules(t *testing.T, files fstest.MapFS, examples map[string][]byte) fstest.MapFS {
	t.Helper()
	top := os.DirFS("../..")
	same(t, fs.WalkDir(top, "modules", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = &fstest.MapFile{}
			files[name].Data, err = fs.ReadFile(top, name)
		}
		return err
	}), nil)
	for _, example := range examples {
		if found := modulePath.FindSubmatch(example); found != nil {
			files[string(found[1])] = &fstest.MapFile{Data: example}
		}
	}
	return files
}

// manualExamples returns each block of fleet documents in the manual, by page and line.
func manualExamples(t *testing.T) map[string][]byte {
	t.Helper()
	pages, _ := filepath.Glob("../../docs/*.md")
	top, _ := filepath.Glob("../../*.md")
	examples := map[string][]byte{}
	for _, page := range append(pages, top...) {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, at := range yamlBlock.FindAllSubmatchIndex(text, -1) {
			if block := string(text[at[2]:at[3]]); documentType.MatchString(block) {
				indent := strings.Repeat(" ", strings.IndexByte(string(text[at[0]:at[2]]), '`'))
				name := fmt.Sprintf("%s:%d", filepath.Base(page), 1+strings.Count(string(text[:at[2]]), "\n"))
				examples[name] = []byte(strings.ReplaceAll("\n"+block, "\n"+indent, "\n")[1:])
			}
		}
	}
	if len(examples) == 0 {
		t.Fatal("the manual has no examples")
	}
	return examples
}

// Each example gets the Fleet and the Layer that it lacks, and an empty file for each one that it names.
func TestExamplesInTheManual(t *testing.T) {
	examples := manualExamples(t)
	for name, example := range examples {
		t.Run(name, func(t *testing.T) {
			files := tree("-- datum.yaml --\n@Fleet manual\n-- layer.yaml --\n@Layer around\n-- more/layer.yaml --\n@Layer more\nmatch: {has: [more]}")
			if withModules(t, files, examples); !modulePath.Match(example) {
				files["example.yaml"] = &fstest.MapFile{Data: example}
			}
			documents, _ := yamldoc.Parse(example)
			for _, document := range documents {
				if kind := yamldoc.Get(document, "type"); kind != nil {
					delete(files, map[string]string{"Fleet": "datum.yaml", "Layer": "layer.yaml"}[kind.Value])
					addNamedFiles(files, kind.Value, yamldoc.Get(document, "desired"))
				}
			}
			// What another layer could supply, such as a resource that the example requires, is only a warning here.
			if err := fleet.Validate(files, fleet.Target{}).Err(); err != nil {
				t.Error(err)
			}
		})
	}
}

func addNamedFiles(files fstest.MapFS, kind string, desired *yaml.Node) {
	if desired == nil {
		return
	}
	for _, field := range []string{"source", "template", "signingKey"} {
		if named := yamldoc.Get(desired, field); named != nil {
			file := &fstest.MapFile{}
			if kind == "Directory" {
				file.Mode = fs.ModeDir
			}
			files[filepath.Clean(named.Value)] = file
		}
	}
}

func TestJSONSchema(t *testing.T) {
	var described any
	good := manualExamples(t)
	modules, err := fleet.ModulesOfFleet(withModules(t, tree(""), good))
	same(t, err, nil)
	encoded, err := json.Marshal(fleet.JSONSchema(modules...))
	same(t, err, nil)
	same(t, json.Unmarshal(encoded, &described), nil)
	compiler := jsonschema.NewCompiler()
	same(t, compiler.AddResource("schema.json", described), nil)
	schema, err := compiler.Compile("schema.json")
	if err != nil {
		t.Fatal(err)
	}
	check := func(text []byte) error {
		documents, _ := yamldoc.Parse(text)
		for _, document := range documents {
			if err := schema.Validate(yamldoc.Value(document)); err != nil {
				return err
			}
		}
		return nil
	}

	for name, file := range withModules(t, fstest.MapFS{}, nil) {
		if filepath.Ext(name) == ".yaml" {
			good[name] = file.Data
		}
	}
	for _, pattern := range []string{"*.yaml", "*/*.yaml", "*/*/*.yaml"} {
		names, _ := filepath.Glob("../../examples/fleet/" + pattern)
		for _, name := range names {
			good[name], _ = os.ReadFile(name)
		}
	}
	for name, text := range good {
		if err := check(text); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	for _, bad := range []string{
		"@Fiel f", "@File f\ndesired: {contnet: x}", "@File f\nrestartOn: []", "@Service s\ndesired: {state: absent}",
		"@User u\ndesired: {uid: many}", "@Package p\ndesired: {hold: [true]}", "@Layer l\nmatch: {label: {}}", "@Host h\nlabels: {a: [b]}",
		"@Site s\ndesired: {port: eighty}", "@Site s\ndesired: {prot: 80}", "@Site s\ndrift: report", "@Module M\nparams: {a: {type: text}}",
	} {
		if check(tree(bad)["datum.yaml"].Data) == nil {
			t.Errorf("the schema accepts %q", bad)
		}
	}
}

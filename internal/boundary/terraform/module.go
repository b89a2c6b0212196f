package terraform

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"kedge/internal/boundary"
)

// module is the parsed files of one directory.
type module struct {
	// blocks are in the order of the files. byAddress finds them as "variable.region" or "resource.aws_instance.web".
	blocks    []*hclsyntax.Block
	byAddress map[string]*hclsyntax.Block
	locals    hclsyntax.Attributes
}

// IsConfig reports whether a file's name is that of a configuration.
func IsConfig(file string) bool {
	extension := filepath.Ext(strings.TrimSuffix(file, ".json"))
	return extension == ".tf" || extension == ".tofu"
}

func (e *evaluator) load(dir string) (*module, error) {
	if m := e.modules[dir]; m != nil {
		return m, nil
	}
	files, err := configFiles(dir)
	if err != nil {
		return nil, err
	}
	m := &module{byAddress: map[string]*hclsyntax.Block{}, locals: hclsyntax.Attributes{}}
	for _, file := range files {
		if filepath.Ext(file) == ".json" {
			return nil, fmt.Errorf(`cannot read %s: for a configuration in JSON, audit the output of "show -json" for its plan`, file)
		}
		body, err := e.parse(file)
		if err != nil {
			return nil, err
		}
		if strays := sorted(body.Attributes); len(strays) > 0 {
			return nil, position(strays[0].NameRange).Errorf("%s stands outside any block", strays[0].Name)
		}
		for _, block := range body.Blocks {
			if err := m.declare(block, isOverride(file)); err != nil {
				return nil, err
			}
		}
	}
	e.modules[dir] = m
	return m, nil
}

// configFiles lists a module's files in the order in which they apply: by name, and overrides last.
func configFiles(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if cause := (*fs.PathError)(nil); errors.As(err, &cause) {
		return nil, fmt.Errorf("cannot read %s: %w", dir, cause.Err)
	}
	var files, overrides []string
	for _, entry := range entries {
		file := filepath.Join(dir, entry.Name())
		stem, isTF := strings.CutSuffix(entry.Name(), ".tf")
		shadowed := isTF && slices.ContainsFunc(entries, func(other fs.DirEntry) bool { return other.Name() == stem+".tofu" })
		switch {
		case entry.IsDir() || !IsConfig(file) || shadowed || strings.HasPrefix(entry.Name(), "."):
		case isOverride(file):
			overrides = append(overrides, file)
		default:
			files = append(files, file)
		}
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s holds no .tf file", dir)
	}
	return append(files, overrides...), nil
}

func isOverride(file string) bool {
	stem := strings.TrimSuffix(filepath.Base(file), filepath.Ext(file))
	return stem == "override" || strings.HasSuffix(stem, "_override")
}

func (m *module) declare(block *hclsyntax.Block, overrides bool) error {
	at, labels, address := position(block.TypeRange), 1, block.Type+"."+strings.Join(block.Labels, ".")
	switch block.Type {
	case "locals":
		maps.Copy(m.locals, block.Body.Attributes)
		return nil
	case "resource", "data":
		labels = 2
	case "variable", "output", "module":
	case "terraform", "provider", "moved", "import", "removed", "check", "ephemeral", "action", "language":
		return nil
	default:
		return at.Errorf("%s is not a kind of block that Terraform has", block.Type)
	}
	switch earlier := m.byAddress[address]; {
	case len(block.Labels) != labels:
		return at.Errorf("a %s block needs %s", block.Type, map[int]string{1: "a name", 2: "a type and a name"}[labels])
	case earlier == nil:
		m.byAddress[address] = block
		m.blocks = append(m.blocks, block)
	case overrides:
		maps.Copy(earlier.Body.Attributes, block.Body.Attributes)
		earlier.Body.Blocks = append(slices.DeleteFunc(earlier.Body.Blocks, func(old *hclsyntax.Block) bool {
			return slices.ContainsFunc(block.Body.Blocks, func(next *hclsyntax.Block) bool { return next.Type == old.Type })
		}), block.Body.Blocks...)
	default:
		return at.Errorf("%s is already declared at %s", strings.Join(block.Labels, "."), position(earlier.TypeRange))
	}
	return nil
}

func position(r hcl.Range) boundary.Position {
	return boundary.Position{File: r.Filename, Line: r.Start.Line}
}

// sorted lists attributes as they stand in the file.
func sorted(attributes hclsyntax.Attributes) []*hclsyntax.Attribute {
	all := slices.AppendSeq(make([]*hclsyntax.Attribute, 0, len(attributes)), maps.Values(attributes))
	slices.SortFunc(all, func(a, b *hclsyntax.Attribute) int { return a.SrcRange.Start.Byte - b.SrcRange.Start.Byte })
	return all
}

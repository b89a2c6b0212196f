// Package provisioning reads provisioning records, whichever format each is in.
package provisioning

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kedge/internal/boundary"
	"kedge/internal/boundary/cloudinit"
	"kedge/internal/boundary/plain"
	"kedge/internal/boundary/source"
	"kedge/internal/boundary/terraform"
)

// Read returns one record for each file, except that the .tf files of one directory make one together.
// A directory stands for all of its .tf files. varFiles apply to every Terraform configuration.
func Read(paths, varFiles []string) ([]boundary.Record, error) {
	var records []boundary.Record
	var configs []terraform.Config
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && (info.IsDir() || terraform.IsConfig(path)) {
			configs = include(configs, filepath.Clean(path), info.IsDir())
			continue
		}
		record, err := readFile(path)
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	if len(varFiles) > 0 && len(configs) == 0 {
		return nil, errors.New("cannot use a file of variables without a Terraform configuration")
	}
	for _, config := range configs {
		config.VarFiles = varFiles
		record, err := terraform.ReadConfig(config)
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, nil
}

func include(configs []terraform.Config, path string, isDir bool) []terraform.Config {
	next := terraform.Config{Dir: path}
	if !isDir {
		next = terraform.Config{Dir: filepath.Dir(path), Files: []string{path}}
	}
	switch i := slices.IndexFunc(configs, func(c terraform.Config) bool { return c.Dir == next.Dir }); {
	case i < 0:
		return append(configs, next)
	case isDir:
		configs[i] = next
	case configs[i].Files != nil:
		configs[i].Files = append(configs[i].Files, path)
	}
	return configs
}

func readFile(file string) (boundary.Record, error) {
	data, err := source.Read(file)
	if err != nil {
		return boundary.Record{}, err
	}
	at := boundary.Position{File: file, Line: 1}
	start := strings.TrimSpace(source.Text(data[:min(len(data), 1024)]))
	switch extension := filepath.Ext(file); {
	case cloudinit.Recognises(data):
		return cloudinit.ReadFile(file, data)
	case strings.HasPrefix(start, "{"):
		return terraform.ReadJSON(file, data)
	case strings.HasPrefix(start, "PK\x03\x04"):
		return boundary.Record{}, at.Errorf(`cannot read a saved plan: audit the output of "show -json" for it`)
	case extension == ".yaml" || extension == ".yml" || extension == ".cfg" || strings.HasSuffix(file, "user-data"):
		return boundary.Record{}, at.Errorf("cloud-init would ignore this file, because its first line is not #cloud-config")
	case extension == ".json" || extension == ".tfstate":
		return terraform.ReadJSON(file, data) // for its error
	}
	return plain.Blocks(file, data)
}

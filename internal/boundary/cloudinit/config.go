package cloudinit

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"kedge/internal/boundary"
	"kedge/internal/boundary/script"
	"kedge/internal/boundary/setting"
	"kedge/internal/boundary/source"
	"kedge/internal/boundary/tree"
	"kedge/internal/phrase"
)

// boot makes the settings in the order of cloud-init's modules, so that the last word is the right one.
func (r *reader) boot() error {
	scripts := func(all []func()) func(*tree.Node) error {
		return func(*tree.Node) error {
			for _, run := range all {
				run()
			}
			return nil
		}
	}
	steps := []struct {
		key string
		run func(*tree.Node) error
	}{
		{"", scripts(r.early)},
		{"bootcmd", r.commands},
		{"write_files", func(files *tree.Node) error { return r.writeFiles(files, false) }},
		{"", r.hostname},
		{"manage_etc_hosts", r.etcHosts},
		{"resolv_conf", r.resolvConf},
		{"users", r.users},
		{"groups", r.groups},
		{"apt", r.apt},
		{"yum_repos", r.yumRepos},
		{"timezone", r.timezone},
		{"packages", r.packages},
		{"write_files", func(files *tree.Node) error { return r.writeFiles(files, true) }},
		{"", r.runDropped},
		{"", scripts(r.late)},
		{"runcmd", r.commands},
	}
	read := strings.Fields("hostname fqdn preserve_hostname prefer_fqdn_over_hostname manage_resolv_conf merge_how merge_type " +
		"package_update package_reboot_if_required apt_update final_message output power_state")
	for _, step := range steps {
		read = append(read, step.key)
		node := r.config.Get(step.key)
		if step.key != "" && (node == nil || r.unknown(node)) {
			continue
		}
		if err := step.run(node); err != nil {
			return err
		}
	}
	r.others(r.config, read)
	return nil
}

// unknown notes a list or a mapping that is, as a whole, not known until apply.
func (r *reader) unknown(node *tree.Node) bool {
	if !source.HasHole(node.Text) || node.Key == "timezone" {
		return false
	}
	r.list.Unreadable(node.At, cmp.Or(node.Key, "this entry")+" is not known until apply")
	return true
}

// others notes the keys of a mapping that were not read, except those that are turned off.
func (r *reader) others(parent *tree.Node, read []string) {
	for _, node := range parent.Items() {
		off := node.Is(tree.Null) || node.Text == "false" && strings.HasSuffix(node.Key, "_upgrade")
		if !off && !slices.Contains(read, node.Key) {
			r.list.Unreadable(node.At, r.list.Quote(node.Key, "this key")+" is not compared")
		}
	}
}

// each visits the entries of a list, except those that are not known until apply.
func (r *reader) each(list *tree.Node, visit func(*tree.Node) error) error {
	if !list.Is(tree.List) {
		return list.At.Errorf("%s must be a list", list.Key)
	}
	for _, entry := range list.Children {
		if entry.Is(tree.Null) || entry.Text == source.Hole && r.unknown(entry) {
			continue
		}
		if err := visit(entry); err != nil {
			return err
		}
	}
	return nil
}

func yes(node *tree.Node) bool { return setting.Boolean(node.String()) == "true" }

// words reads a list that may also be written as one text with commas.
func words(node *tree.Node) []string {
	var all []string
	for word := range strings.SplitSeq(node.String(), ",") {
		all = append(all, strings.TrimSpace(word))
	}
	for _, child := range node.Items() {
		all = append(all, strings.TrimSpace(cmp.Or(child.Key, child.Text)))
	}
	return slices.DeleteFunc(all, func(word string) bool { return word == "" })
}

func (r *reader) timezone(zone *tree.Node) error {
	if !zone.Is(tree.String, tree.Bare) {
		return zone.At.Errorf("timezone must be a name")
	}
	r.list.Set(setting.Timezone, zone.Text, zone.At)
	return nil
}

func (r *reader) hostname(*tree.Node) error {
	short, long := r.config.Get("hostname"), r.config.Get("fqdn")
	named := cmp.Or(short, long)
	if named == nil || yes(r.config.Get("preserve_hostname")) {
		return nil
	}
	name := named.Text
	switch {
	case yes(r.config.Get("prefer_fqdn_over_hostname")):
		named = cmp.Or(long, short)
		name = named.Text
	case short == nil || long == nil:
		name, _, _ = strings.Cut(name, ".")
	}
	if !source.HasHole(name) {
		r.names = []string{name}
	}
	r.list.Set(setting.Hostname, name, named.At)
	return nil
}

func (r *reader) etcHosts(manage *tree.Node) error {
	switch item := setting.Content(setting.EtcHosts); {
	case manage.Text == "localhost":
		r.list.Vague(item, "cloud-init rewrites the line for 127.0.1.1 at every boot", manage.At)
	case manage.Text == "template" || yes(manage):
		r.list.Set(item, "cloud-init's template, at every boot", manage.At)
	}
	return nil
}

func (r *reader) resolvConf(conf *tree.Node) error {
	if !yes(r.config.Get("manage_resolv_conf")) {
		return nil
	}
	var body strings.Builder
	directive := func(name string, values ...string) {
		if len(values) > 0 {
			body.WriteString(name + " " + strings.Join(values, " ") + "\n")
		}
	}
	for _, server := range words(conf.Get("nameservers")) {
		directive("nameserver", server)
	}
	directive("search", words(conf.Get("searchdomains"))...)
	directive("domain", words(conf.Get("domain"))...)
	directive("sortlist", words(conf.Get("sortlist"))...)
	var options []string
	for _, option := range conf.Get("options").Items() {
		switch strings.ToLower(option.Text) {
		case "true", "yes", "on":
			options = append(options, option.Key)
		case "false", "no", "off":
		default:
			options = append(options, option.Key+":"+option.Text)
		}
	}
	directive("options", options...)
	r.list.Write(setting.ResolvConf, body.String(), conf.At, source.At(conf.At))
	return nil
}

func (r *reader) packages(list *tree.Node) error {
	return r.each(list, func(entry *tree.Node) error {
		switch parts := entry.Children; {
		case entry.Is(tree.String, tree.Bare):
			r.list.Install(entry.Text, entry.At)
		case entry.Is(tree.List) && (len(parts) == 1 || len(parts) == 2) && parts[0].Text != "":
			r.list.Install(strings.Join(words(entry), "="), entry.At)
		case entry.Get("apt") != nil || entry.Get("snap") != nil:
			r.others(entry, []string{"apt"})
			if names := entry.Get("apt"); names != nil {
				return r.packages(names)
			}
		default:
			return entry.At.Errorf("a package must be a name, or [name, version]")
		}
		return nil
	})
}

func (r *reader) apt(apt *tree.Node) error {
	if !apt.Is(tree.Map) {
		return apt.At.Errorf("apt must be a mapping")
	}
	r.others(apt, []string{"sources", "preserve_sources_list"})
	sources := apt.Get("sources")
	if sources == nil || r.unknown(sources) {
		return nil
	}
	for _, entry := range sources.Children {
		id := path.Base(cmp.Or(entry.Get("filename").String(), entry.Key))
		switch line := entry.Get("source"); {
		case r.unknown(entry):
		case !entry.Is(tree.Map):
			return entry.At.Errorf("an apt source must be a mapping")
		case line != nil:
			r.list.AptSource(strings.TrimSuffix(id, ".list"), line.Text, line.At)
		}
	}
	return nil
}

func (r *reader) yumRepos(repositories *tree.Node) error {
	if !repositories.Is(tree.Map) {
		return repositories.At.Errorf("yum_repos must be a mapping")
	}
	for _, repository := range repositories.Children {
		if !r.unknown(repository) && !repository.Is(tree.Map) {
			return repository.At.Errorf("a yum repository must be a mapping")
		}
		for _, option := range repository.Children {
			r.list.YumOption(repository.Key, option.Key, option.Text, option.At)
		}
	}
	return nil
}

// commands reads runcmd or bootcmd as the one script that cloud-init makes of it.
func (r *reader) commands(list *tree.Node) error {
	var text strings.Builder
	var lines []boundary.Position
	err := r.each(list, func(entry *tree.Node) error {
		if entry.Is(tree.Map) {
			return entry.At.Errorf("YAML reads this command as a mapping, because of its colon: put quotes around it")
		}
		quoted := make([]string, len(entry.Children))
		for i, word := range entry.Children {
			quoted[i] = phrase.ShellWord(word.Text)
		}
		command := strings.TrimSuffix(entry.Text, "\n") + strings.Join(quoted, " ")
		text.WriteString(command + "\n")
		for i := range strings.Count(command, "\n") + 1 {
			lines = append(lines, linesOf(entry)(i+1))
		}
		return nil
	})
	if err == nil && len(lines) > 0 {
		script.Read(r.list, text.String(), func(line int) boundary.Position { return lines[min(line, len(lines))-1] })
	}
	return err
}

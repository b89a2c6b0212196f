package schema

import (
	"time"

	"kedge/internal/manifest"
)

func buildFile(v Values) manifest.Desired {
	file := &manifest.File{
		Path: v.text("path"), Absent: v.Absent(), Content: Get[*manifest.Content](v, "content"),
		Ownership: v.ownership(), Mode: optional[manifest.Mode](v, "mode"), ValidateCommand: v.list("validate"),
	}
	if validator := v.text("validate"); validator != "none" {
		file.Validator = validator
	}
	return file
}

func buildDirectory(v Values) manifest.Desired {
	return &manifest.Directory{
		Path: v.text("path"), Absent: v.Absent(), Ownership: v.ownership(), Mode: optional[manifest.Mode](v, "mode"),
		Tree: Get[[]manifest.TreeEntry](v, "source"), Purge: Get[bool](v, "purge"),
	}
}

func buildSymlink(v Values) manifest.Desired {
	return &manifest.Symlink{Path: v.text("path"), Absent: v.Absent(), Target: v.text("target"), Ownership: v.ownership()}
}

func buildLine(v Values) manifest.Desired {
	return &manifest.Line{Path: v.text("path"), Absent: v.Absent(), Line: v.text("line"), Match: v.text("match")}
}

func buildArchive(v Values) manifest.Desired {
	return &manifest.Archive{
		Path: v.text("path"), Absent: v.Absent(), URL: v.text("url"), SHA256: v.text("sha256"),
		StripComponents: Get[int](v, "stripComponents"), Ownership: v.ownership(),
	}
}

func buildPackage(v Values) manifest.Desired {
	return &manifest.Package{Name: v.text("name"), Absent: v.Absent(), Version: v.text("version"), Hold: optional[bool](v, "hold")}
}

func buildRepository(v Values) manifest.Desired {
	return &manifest.Repository{
		ID: v.text("id"), Absent: v.Absent(), URL: v.text("url"), SigningKey: Get[*manifest.Content](v, "signingKey"),
		Unsigned: Get[bool](v, "unsigned"), Enabled: optional[bool](v, "enabled"),
		Suite: v.text("suite"), Components: v.list("components"), Priority: optional[int](v, "priority"),
	}
}

func buildService(v Values) manifest.Desired {
	service := &manifest.Service{Name: v.text("name"), Enabled: optional[bool](v, "enabled")}
	if state := v.text("state"); state != "" {
		service.Running = new(state == "running")
	}
	return service
}

func buildSysctl(v Values) manifest.Desired {
	return &manifest.Sysctl{Name: v.text("name"), Absent: v.Absent(), Value: v.text("value")}
}

func buildUser(v Values) manifest.Desired {
	return &manifest.User{
		Name: v.text("name"), Absent: v.Absent(), UID: optional[int](v, "uid"), PrimaryGroup: v.text("primaryGroup"),
		Groups: v.list("groups"), MemberOf: v.list("memberOf"), Home: v.text("home"), Shell: v.text("shell"),
		Comment: optional[string](v, "comment"), System: Get[bool](v, "system"), PasswordHash: v.text("passwordRef"),
		AuthorizedKeys: v.list("authorizedKeys"), Locked: optional[bool](v, "locked"),
	}
}

func buildGroup(v Values) manifest.Desired {
	return &manifest.Group{Name: v.text("name"), Absent: v.Absent(), GID: optional[int](v, "gid"), System: Get[bool](v, "system")}
}

func buildMount(v Values) manifest.Desired {
	return &manifest.Mount{Path: v.text("path"), Absent: v.Absent(), Device: v.text("device"), FSType: v.text("fstype"), Options: v.list("options")}
}

func buildExec(v Values) manifest.Desired {
	return &manifest.Exec{
		Command: v.list("command"), User: v.text("user"), Cwd: v.text("cwd"), Env: Get[map[string]string](v, "env"),
		Timeout: Get[time.Duration](v, "timeout"), Creates: v.text("creates"), Unless: v.list("unless"), OnlyIf: v.list("onlyIf"),
		RunOn: Get[[]manifest.Ref](v, "runOn"),
	}
}

func buildCheck(v Values) manifest.Desired {
	return &manifest.Check{
		HTTP: v.text("http"), Status: Get[int](v, "status"), Contains: v.text("contains"), TCP: v.text("tcp"),
		Command: v.list("command"), Timeout: Get[time.Duration](v, "timeout"),
	}
}

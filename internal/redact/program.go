package redact

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

const word = `(\p{L}?\p{Ll}{0,12}(\p{Lu}\p{Ll}{2,12})*|\p{Lu}{1,12}|\d{1,10}\p{Ll}?|\p{L}{1,6}\d)`

// A program's settings hold more kinds of ordinary data than headers do, and more in one value.
var (
	// Such as read-only, Europe/Helsinki or @scope/server@1.2, and names of files and hosts.
	ordinarySetting = regexp.MustCompile(`^` + word + `([ ,_./@:'-]` + word + `)*$|^\S+\.[a-z]{2,7}$`)
	filePath        = regexp.MustCompile(`^(~|\.{0,2})/`)
	// A key in base64 may start with a slash too.
	base64Key = regexp.MustCompile(`^[A-Za-z0-9+/]{40,}=*$`)
	// A setting inside JSON, a header, a query or a connection string.
	innerSetting = regexp.MustCompile(`([\w.-]+)"? *[=:] *(?:"((?:[^"\\]|\\.)*)"|((?:(?i:bearer|basic|token) +)?[^\s"{;&?=][^\s";&?]*))`)
	bearerToken  = regexp.MustCompile(`(?i)\bbearer +[\w.~+/-]{8,}=*`)
)

// OfProgram returns the credentials in a program's arguments and environment, as settings for New.
func OfProgram(args []string, env map[string]string) map[string]string {
	var found []string
	for name, value := range env {
		found = append(found, credentialsInSetting(name, value)...)
	}
	flag := ""
	for _, arg := range args {
		name, value := flag, arg
		if flag = ""; strings.HasPrefix(arg, "--") || strings.HasPrefix(arg, "-") && !isCertainName(name) {
			if name, value, _ = strings.Cut(arg, "="); name == arg && !strings.HasPrefix(arg, "--no-") {
				flag = arg
			}
		}
		found = append(found, credentialsInSetting(name, value)...)
	}
	settings := map[string]string{}
	for i, value := range found {
		settings[fmt.Sprint("secret", i)] = value
	}
	return settings
}

func credentialsInSetting(name, value string) []string {
	if filePath.MatchString(value) && (!isCertainName(name) || !base64Key.MatchString(value)) {
		return nil
	}
	found := bearerToken.FindAllString(value, -1)
	inner := innerSetting.FindAllStringSubmatch(value, -1)
	judgedWhole := inner == nil || IsCredentialName(name)
	if address, err := url.Parse(value); err == nil && address.Host != "" {
		if address.User != nil && ordinarySetting.MatchString(address.User.Username()) {
			password, _ := address.User.Password()
			address.User = url.UserPassword("", password) // such a user is no key, even with no password
		}
		found, judgedWhole = append(found, credentialsInURL(address)...), false
	}
	for _, match := range inner {
		if strings.HasPrefix(match[3], "//") && match[0] != value {
			found = append(found, credentialsInSetting("", match[0])...) // a URL, not a name and a value
		}
		found = append(found, credentialsInSetting(match[1], match[2]+match[3])...)
	}
	if isCertainName(name) || judgedWhole && !ordinarySetting.MatchString(value) && isCredential(name, value) {
		found = append(found, value)
	}
	return found
}

package pdftext

import (
	"errors"

	"github.com/klippa-app/go-pdfium/enums"
	"github.com/klippa-app/go-pdfium/references"
	"github.com/klippa-app/go-pdfium/requests"
)

type page struct {
	text          string
	drawn, images bool
	// covered says that images take up most of it.
	covered bool
}

func (d *document) withPage(index int, use func(requests.Page) error) error {
	loaded, err := d.FPDF_LoadPage(&requests.FPDF_LoadPage{Document: d.handle, Index: index})
	if err != nil {
		return err
	}
	err = use(requests.Page{ByReference: &loaded.Page})
	_, closeErr := d.FPDF_ClosePage(&requests.FPDF_ClosePage{Page: loaded.Page})
	return errors.Join(err, closeErr)
}

// flatten moves form fields and stamps into a page, which must then be loaded again. Showing
// it first draws the fields that a program filled in and left for the viewer to draw.
func (d *document) flatten(at requests.Page) error {
	_, showErr := d.FORM_OnAfterLoadPage(&requests.FORM_OnAfterLoadPage{Page: at, FormHandle: d.form})
	_, hideErr := d.FORM_OnBeforeClosePage(&requests.FORM_OnBeforeClosePage{Page: at, FormHandle: d.form})
	_, err := d.FPDFPage_Flatten(&requests.FPDFPage_Flatten{Page: at})
	return errors.Join(showErr, hideErr, err)
}

func (d *document) page(index int) (p page, err error) {
	if err := d.withPage(index, d.flatten); err != nil {
		return p, err
	}
	err = d.withPage(index, func(at requests.Page) (err error) {
		if p.text, err = d.text(at); err != nil {
			return err
		}
		return d.surveyAll(at, &p)
	})
	return p, err
}

func (d *document) surveyAll(at requests.Page, p *page) error {
	size, sizeErr := d.GetPageSize(&requests.GetPageSize{Page: at})
	objects, err := d.FPDFPage_CountObjects(&requests.FPDFPage_CountObjects{Page: at})
	if err := errors.Join(sizeErr, err); err != nil {
		return err
	}
	pictured := 0.0
	for i := range objects.Count {
		var seen page
		object, err := d.FPDFPage_GetObject(&requests.FPDFPage_GetObject{Page: at, Index: i})
		if err == nil {
			err = d.survey(object.PageObject, &seen)
		}
		if err != nil {
			return err
		}
		if p.drawn, p.images = p.drawn || seen.drawn, p.images || seen.images; !seen.images {
			continue
		}
		if box, err := d.FPDFPageObj_GetBounds(&requests.FPDFPageObj_GetBounds{PageObject: object.PageObject}); err == nil {
			pictured += float64((box.Right - box.Left) * (box.Top - box.Bottom))
		}
	}
	p.covered = pictured > size.Width*size.Height/2
	return nil
}

// survey notes what an object shows besides text.
func (d *document) survey(object references.FPDF_PAGEOBJECT, p *page) error {
	kind, err := d.FPDFPageObj_GetType(&requests.FPDFPageObj_GetType{PageObject: object})
	if err != nil || kind.Type == enums.FPDF_PAGEOBJ_TEXT {
		return err
	}
	if kind.Type != enums.FPDF_PAGEOBJ_FORM {
		p.drawn, p.images = true, p.images || kind.Type == enums.FPDF_PAGEOBJ_IMAGE
		return nil
	}
	inside, err := d.FPDFFormObj_CountObjects(&requests.FPDFFormObj_CountObjects{PageObject: object})
	for i := 0; err == nil && i < inside.Count; i++ {
		child, err := d.FPDFFormObj_GetObject(&requests.FPDFFormObj_GetObject{PageObject: object, Index: uint64(i)})
		if err == nil {
			err = d.survey(child.PageObject, p)
		}
		if err != nil {
			return err
		}
	}
	return err
}

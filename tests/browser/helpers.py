def type_in(page, label, text):
    page.get_by_role("spinbutton", name=label).fill(text)
    page.keyboard.press("Enter")
